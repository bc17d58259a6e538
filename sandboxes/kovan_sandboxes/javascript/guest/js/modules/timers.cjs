const { timers } = require('../wasm/timers.js');

const promises = {
  setTimeout: (delay, value) => new Promise((resolve) => timers.setTimeout(resolve, delay, value)),
  setImmediate: (value) => new Promise((resolve) => timers.setImmediate(resolve, value)),
  async *setInterval(delay, value) {
    for (;;) yield promises.setTimeout(delay, value);
  },
};

for (const name of ['setTimeout', 'setImmediate'])
  timers[name][Symbol.for('nodejs.util.promisify.custom')] = promises[name];

module.exports = { ...timers, promises };
