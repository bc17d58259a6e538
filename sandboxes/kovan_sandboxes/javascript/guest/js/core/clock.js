// A workflow's test stops the clock. Node's cannot be set from outside, so both runtimes replace `Date` here.

// Code that has asked this often is waiting for time to pass, and would never end. Each further read takes 1 ms.
const READS_OF_A_BUSY_WAIT = 100_000;

let clock;
const now = () => (++clock.reads > READS_OF_A_BUSY_WAIT ? ++clock.moment : clock.moment);

/** From now on the time is `moment`, in milliseconds. It moves only as far as the timers that fire. */
export function stopClock(moment) {
  if (!clock) replaceBuiltIns();
  clock = { moment, reads: 0 };
}

function replaceBuiltIns() {
  Date.now = now;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: (RealDate) => new RealDate(now()).toString(),
    construct: (RealDate, values, kind) => Reflect.construct(RealDate, values.length ? values : [now()], kind),
  });
  for (const name of ['setTimeout', 'setInterval']) {
    globalThis[name] = new Proxy(globalThis[name], {
      apply(setTimer, _, [callback, delay, ...values]) {
        const own = clock; // a resident runs many tests, and one's timer must not move the next one's clock
        let due = own.moment;
        function fire(...given) {
          own.moment = Math.max(own.moment, (due += Math.trunc(delay) || 0));
          return callback.apply(this, given);
        }
        return setTimer(typeof callback === 'function' ? fire : callback, delay, ...values);
      },
    });
  }
}
