const { timers } = require('../wasm/timers.js');
const { unlessAborted } = require('../platform/abort.js');
const { coded } = require('../platform/node-errors.js');

function waitFor(start, { signal } = {}) {
  if (!signal) return new Promise(start);
  return (signal.aborted ? Promise.reject(signal.reason) : unlessAborted(new Promise(start), signal)).catch((cause) => {
    throw Object.assign(coded(Error, 'ABORT_ERR', 'The operation was aborted'), { name: 'AbortError', cause });
  });
}

const promises = {
  setTimeout: (delay, value, options) => waitFor((resolve) => timers.setTimeout(resolve, delay, value), options),
  setImmediate: (value, options) => waitFor((resolve) => timers.setImmediate(resolve, value), options),
  async *setInterval(delay, value, options) {
    for (;;) yield promises.setTimeout(delay, value, options);
  },
};

for (const name of ['setTimeout', 'setImmediate'])
  timers[name][Symbol.for('nodejs.util.promisify.custom')] = promises[name];

module.exports = { ...timers, promises };
