// Errors as Node raises them: a standard class with a `code`, on which users' code may branch.
import { current } from '../core/current.js';
import { callHost } from '../core/host.js';

export function coded(Kind, code, message) {
  const error = new Kind(message);
  error.code = code;
  return error;
}

function shown(value) {
  if (typeof value === 'string') return `'${value}'`;
  if (typeof value === 'bigint') return `${value}n`;
  return Object.is(value, -0) ? '-0' : String(value);
}

function received(value) {
  if (value == null) return `${value}`;
  if (typeof value === 'function') return `function ${value.name}`;
  if (typeof value === 'object') return `an instance of ${value.constructor?.name ?? 'Object'}`;
  const short = typeof value === 'string' && value.length > 28 ? `${value.slice(0, 25)}...` : value;
  return `type ${typeof value} (${shown(short)})`;
}

export function wrongType(name, expected, value) {
  const subject = name.endsWith(' argument') ? name : `"${name}" ${name.includes('.') ? 'property' : 'argument'}`;
  return coded(TypeError, 'ERR_INVALID_ARG_TYPE', `The ${subject} must be ${expected}. Received ${received(value)}`);
}

export function wrongValue(name, value, reason = 'is invalid') {
  const kind = name.includes('.') ? 'property' : 'argument';
  return coded(TypeError, 'ERR_INVALID_ARG_VALUE', `The ${kind} '${name}' ${reason}. Received ${shown(value)}`);
}

export function outOfRange(name, range, value) {
  const isLong = (typeof value === 'bigint' || Number.isInteger(value)) && Math.abs(Number(value)) > 2 ** 32;
  const text = isLong ? shown(value).replace(/\B(?=(\d{3})+n?$)/g, '_') : shown(value);
  return coded(
    RangeError,
    'ERR_OUT_OF_RANGE',
    `The value of "${name}" is out of range. It must be ${range}. Received ${text}`,
  );
}

export function checkInteger(name, value, least = 0, most = Number.MAX_SAFE_INTEGER) {
  if (typeof value !== 'number') throw wrongType(name, 'of type number', value);
  if (!Number.isInteger(value)) throw outOfRange(name, 'an integer', value);
  if (value < least || value > most) throw outOfRange(name, `>= ${least} && <= ${most}`, value);
  return value;
}

export function checkString(name, value) {
  if (typeof value !== 'string') throw wrongType(name, 'of type string', value);
  return value;
}

export const UNAVAILABLE = 'ERR_FEATURE_UNAVAILABLE_ON_PLATFORM';
const MARK = Symbol.for('kovan.unavailable'); // by which `kovan check` knows a stand-in

/**
 * The one error for all that Node has and wasm lacks. Under `auto` the host ends the task here, and it starts again on
 * Node. Otherwise the host gives the remedy. While the guest is built there is no host.
 */
export const needsNode = (message) =>
  coded(Error, UNAVAILABLE, current.policy ? `${message} ${callHost('needsNode')}` : message);

export const unavailable = (what) => needsNode(`${what} is not available in kovan's wasm runtime.`);

// Node has these. They get no stand-ins, because libraries test for them with `typeof` and do without.
const NODES_GLOBALS = `Blob BroadcastChannel ByteLengthQueuingStrategy CloseEvent CompressionStream CountQueuingStrategy
  Crypto CustomEvent DecompressionStream Event EventTarget File MessageChannel MessageEvent MessagePort Navigator
  navigator Performance PerformanceEntry PerformanceMark PerformanceMeasure PerformanceObserver
  ReadableByteStreamController ReadableStream ReadableStreamBYOBReader ReadableStreamDefaultController
  ReadableStreamDefaultReader Request SubtleCrypto TransformStream TransformStreamDefaultController URLPattern
  WebSocket WritableStream WritableStreamDefaultController WritableStreamDefaultWriter`.split(/\s+/);

export const isOnlyInNode = (globalName) => NODES_GLOBALS.includes(globalName);

/** Gives `target` a stand-in for each of the functions that kovan lacks. */
export function refuse(target, owner, names) {
  for (const name of names.split(' ')) {
    target[name] = function () {
      throw unavailable(`${owner}.${name}`);
    };
    target[name][MARK] = true;
  }
  return target;
}

export const refusedNamespace = (owner, names) => refuse({ [MARK]: true }, owner, names);

export const isStandIn = (value) => value?.[MARK] === true;
export const lacking = (what) => poisoned(`${what} is not available in kovan's wasm runtime.`);

/** A stand-in whose members can be named to any depth. Calling one, or using it as a value, fails with `message`. */
export function poisoned(message) {
  function fail() {
    throw needsNode(message);
  }
  const known = { __proto__: null, __esModule: true, prototype: fail.prototype, then: undefined, [MARK]: true };
  const get = (_, key) =>
    key in known ? known[key] : key === Symbol.toPrimitive ? fail : typeof key === 'symbol' ? undefined : standIn;
  const standIn = new Proxy(fail, { get });
  return standIn;
}
