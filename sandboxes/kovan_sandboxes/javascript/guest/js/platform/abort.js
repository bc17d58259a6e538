// AbortController and AbortSignal. A signal has the one event `abort`, and is no full EventTarget.
import { tag } from './define.js';

const FROM_CONTROLLER = Symbol();
let abort;

export class AbortSignal {
  #aborted = false;
  #reason;
  #listeners = new Set();
  onabort = null;

  constructor(key) {
    if (key !== FROM_CONTROLLER) throw new TypeError('Illegal constructor');
  }

  static {
    abort = (signal, reason = new DOMException('This operation was aborted', 'AbortError')) => {
      if (signal.#aborted) return signal;
      signal.#aborted = true;
      signal.#reason = reason;
      const event = { type: 'abort', target: signal, currentTarget: signal };
      signal.onabort?.(event);
      for (const listener of [...signal.#listeners]) {
        if (!signal.#listeners.delete(listener)) continue;
        if (typeof listener === 'function') listener.call(signal, event);
        else listener.handleEvent(event);
      }
      return signal;
    };
  }

  static abort(reason) {
    return abort(new AbortSignal(FROM_CONTROLLER), reason);
  }

  static timeout(delay) {
    const signal = new AbortSignal(FROM_CONTROLLER);
    const reason = new DOMException('The operation was aborted due to timeout', 'TimeoutError');
    setTimeout(abort, delay, signal, reason).unref();
    return signal;
  }

  static any(signals) {
    const signal = new AbortSignal(FROM_CONTROLLER);
    for (const source of signals) {
      if (source.aborted) return abort(signal, source.reason);
      source.addEventListener('abort', () => abort(signal, source.reason));
    }
    return signal;
  }

  get aborted() {
    return this.#aborted;
  }

  get reason() {
    return this.#reason;
  }

  throwIfAborted() {
    if (this.#aborted) throw this.#reason;
  }

  addEventListener(type, listener, options) {
    if (type !== 'abort' || !listener || options?.signal?.aborted) return;
    this.#listeners.add(listener);
    options?.signal?.addEventListener('abort', () => this.#listeners.delete(listener));
  }

  removeEventListener(type, listener) {
    if (type === 'abort') this.#listeners.delete(listener);
  }
}

export class AbortController {
  #signal = new AbortSignal(FROM_CONTROLLER);

  get signal() {
    return this.#signal;
  }

  abort(reason) {
    abort(this.#signal, reason);
  }
}

/** Settles as `promise` does, unless the signal aborts first. */
export function unlessAborted(promise, signal) {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const onAbort = () => reject(signal.reason);
    signal.addEventListener('abort', onAbort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', onAbort));
  });
}

tag(AbortSignal, 'AbortSignal');
tag(AbortController, 'AbortController');
