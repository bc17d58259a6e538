// Node ends at an uncaught error or an exit, and its timers with it. A session's process lives on, so there the timers
// must be cancelled, or they would fire in the next step, and an interval would keep that from ever ending.
const pending = new Set();

/** Makes the global functions note each timer until it has fired or been cleared. */
export function trackTimers() {
  for (const name of ['setTimeout', 'setInterval']) {
    globalThis[name] = new Proxy(globalThis[name], {
      apply(set, self, [callback, ...rest]) {
        function fire(...values) {
          if (name === 'setTimeout') pending.delete(timer);
          return callback.apply(this, values);
        }
        const timer = set(typeof callback === 'function' ? fire : callback, ...rest);
        return (pending.add(timer), timer);
      },
    });
  }
  for (const name of ['clearTimeout', 'clearInterval']) {
    globalThis[name] = new Proxy(globalThis[name], {
      apply: (clear, self, [timer]) => (pending.delete(timer), clear(timer)),
    });
  }
}

export function cancelTimers() {
  for (const timer of pending) clearTimeout(timer);
}
