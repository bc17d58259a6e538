// Node's timers.
const LONGEST_DELAY = 2 ** 31 - 1;
const now = performance.now.bind(performance);

// Timers of one delay fall due in the order in which they were set, so each delay has a queue.
const queues = new Map();
const numbered = new Map();
const immediates = new Set();
let lastNumber = 0;
let lastTurn = 0;

class Timeout {
  #delay;
  #repeats;
  #action;
  #due;
  #turn;
  #number = ++lastNumber;
  #keepsAlive = true;

  constructor(action, delay, repeats) {
    this.#action = action;
    this.#delay = delay;
    this.#repeats = repeats;
    this.refresh();
  }

  refresh() {
    if (!this.#action) return this;
    this.#leaveQueue();
    this.#due = Math.floor(now()) + this.#delay;
    this.#turn = ++lastTurn;
    if (!queues.has(this.#delay)) queues.set(this.#delay, new Set());
    queues.get(this.#delay).add(this);
    return this;
  }

  close() {
    this.#leaveQueue();
    this.#action = undefined;
    numbered.delete(this.#number);
    return this;
  }

  ref() {
    this.#keepsAlive = true;
    return this;
  }

  unref() {
    this.#keepsAlive = false;
    return this;
  }

  hasRef() {
    return this.#keepsAlive;
  }

  [Symbol.toPrimitive]() {
    numbered.set(this.#number, this);
    return this.#number;
  }

  #leaveQueue() {
    const queue = queues.get(this.#delay);
    if (queue?.delete(this) && !queue.size) queues.delete(this.#delay);
  }

  static earliest() {
    let earliest;
    for (const [first] of queues.values()) {
      if (!earliest || (first.#due - earliest.#due || first.#turn - earliest.#turn) < 0) earliest = first;
    }
    return earliest;
  }

  static msUntil(timer) {
    return Math.max(0, timer.#due - now());
  }

  static fire(timer) {
    if (timer.#repeats) timer.refresh();
    else timer.#leaveQueue();
    timer.#action();
  }
}

function bound(callback, values) {
  if (typeof callback !== 'function') {
    const error = new TypeError(`The "callback" argument must be of type function. Received ${typeof callback}`);
    throw Object.assign(error, { code: 'ERR_INVALID_ARG_TYPE' });
  }
  return function () {
    callback.apply(this, values);
  };
}

const wholeDelay = (delay) => (delay >= 1 && delay <= LONGEST_DELAY ? Math.trunc(delay) : 1);

function clearTimeout(timer) {
  (timer instanceof Timeout ? timer : numbered.get(Number(timer)))?.close();
}

export const timers = {
  setTimeout: (callback, delay, ...values) => new Timeout(bound(callback, values), wholeDelay(delay), false),
  setInterval: (callback, delay, ...values) => new Timeout(bound(callback, values), wholeDelay(delay), true),
  setImmediate(callback, ...values) {
    const immediate = { action: bound(callback, values), ref: () => immediate, unref: () => immediate };
    immediates.add(immediate);
    return immediate;
  },
  clearTimeout,
  clearInterval: clearTimeout,
  clearImmediate: (immediate) => void immediates.delete(immediate),
};

/** Null if no timer is set. */
export function msToNextTimer() {
  if (immediates.size) return 0;
  return queues.size ? Timeout.msUntil(Timeout.earliest()) : null;
}

/** False if every timer that is set has had `unref()`. */
export const timersKeepAlive = () =>
  immediates.size > 0 || queues.values().some((queue) => queue.values().some((timer) => timer.hasRef()));

// Immediates go first, a round at a time, so that a chain of them cannot keep a timer waiting.
let round = [];
let isTimersTurn = false;

export function fireNextTimer() {
  if (!round.length) {
    const timer = (isTimersTurn || !immediates.size) && Timeout.earliest();
    if (timer && Timeout.msUntil(timer) === 0) return Timeout.fire(timer);
    round = [...immediates].reverse();
  }
  const immediate = round.pop();
  isTimersTurn = immediates.delete(immediate);
  if (isTimersTurn) immediate.action();
}
