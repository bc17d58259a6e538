const { refuse } = require('../platform/node-errors.js');

module.exports = refuse(require('../../node_modules/events/events.js'), 'events', 'on EventEmitterAsyncResource');
refuse(module.exports, 'events', 'addAbortListener getMaxListeners setMaxListeners');
module.exports.getEventListeners = (emitter, name) => emitter.listeners(name);
