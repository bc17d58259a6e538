// What scripts need of wasm: more of Node's `process`, and failing at a rejection that nothing handles.
import process from 'node:process';

import { native } from '../core/native.js';
import { requireModule } from '../platform/index.js';
import { BUILT_IN } from '../platform/modules/built-in.js';

export { stripTypes } from '../core/script/typescript.js';
export { requireModule as require };

const EVENT_METHODS = 'on once off addListener removeListener removeAllListeners listeners emit'.split(' ');

// The reasons of rejected promises that have no handler yet. The script can change `Map.prototype`, but not these.
const unhandled = new Map();
const [note, forget] = [unhandled.set.bind(unhandled), unhandled.delete.bind(unhandled)];

const nanoseconds = () => Math.round(performance.now() * 1e6);

function hrtime([seconds, rest] = [0, 0]) {
  const elapsed = nanoseconds() - seconds * 1e9 - rest;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}

export function prepare() {
  native.trackRejections((promise, reason, isHandled) => (isHandled ? forget(promise) : note(promise, reason)));
  process.hrtime = Object.assign(hrtime, { bigint: () => BigInt(nanoseconds()) });
  let events;
  for (const method of EVENT_METHODS) {
    process[method] = (...given) => {
      const result = (events ??= new BUILT_IN.events())[method](...given);
      return result === events ? process : result;
    };
  }
}

/** As in Node, a promise has until no job is left to get a handler. The runtime itself handles `awaited`. */
export function raiseNextRejection(awaited) {
  forget(awaited);
  if (!unhandled.size) return false;
  const [[promise, reason]] = unhandled;
  forget(promise);
  if (!process.emit('unhandledRejection', reason, promise)) throw reason;
  return true;
}
