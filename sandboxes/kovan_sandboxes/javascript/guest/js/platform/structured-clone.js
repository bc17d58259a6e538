import { native } from '../core/native.js';

const ERRORS = { __proto__: null, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
const VIEWS = Object.fromEntries(
  Object.getOwnPropertyNames(globalThis)
    .filter((name) => /^(\w+\dArray|Uint8ClampedArray|DataView)$/.test(name))
    .map((name) => [name, globalThis[name]]),
);

const uncloneable = (what) => new DOMException(`${what} could not be cloned.`, 'DataCloneError');

function hide(target, key, value) {
  Object.defineProperty(target, key, { value, writable: true, configurable: true });
}

/** A value of the same kind, without the members that may lead back to it. */
function shell(value, kind, copies) {
  switch (kind) {
    case 'Object':
    case 'Proxy':
      // The `$` names are views, and users expect to clone them as the data that they show.
      return Array.isArray(value) ? new Array(value.length) : {};
    case 'Array':
      return new Array(value.length);
    case 'Date':
      return new Date(value.getTime());
    case 'RegExp':
      return new RegExp(value.source, value.flags);
    case 'Map':
      return new Map();
    case 'Set':
      return new Set();
    case 'Error':
      return new (ERRORS[value.name] ?? Error)(value.message || undefined);
    case 'ArrayBuffer':
      return value.slice(0);
    case 'Boolean':
    case 'Number':
    case 'String':
    case 'BigInt':
      return Object(value.valueOf());
    default:
      if (!ArrayBuffer.isView(value)) throw uncloneable(`#<${kind}>`);
      return new VIEWS[kind](clone(value.buffer, copies), value.byteOffset, value.length ?? value.byteLength);
  }
}

function clone(value, copies) {
  if (typeof value === 'function' || typeof value === 'symbol') throw uncloneable(String(value));
  if (typeof value !== 'object' || value === null) return value;
  let copy = copies.get(value);
  if (copy) return copy;
  const kind = native.className(value);
  copies.set(value, (copy = shell(value, kind, copies)));

  if (kind === 'Object' || kind === 'Array' || kind === 'Proxy') {
    for (const key of Object.keys(value)) {
      const member = clone(value[key], copies);
      if (key !== '__proto__') copy[key] = member;
      else Object.defineProperty(copy, key, { value: member, writable: true, enumerable: true, configurable: true });
    }
  } else if (kind === 'Map') {
    for (const [key, member] of value) copy.set(clone(key, copies), clone(member, copies));
  } else if (kind === 'Set') {
    for (const member of value) copy.add(clone(member, copies));
  } else if (kind === 'Error') {
    hide(copy, 'stack', value.stack);
    if (Object.hasOwn(value, 'cause')) hide(copy, 'cause', clone(value.cause, copies));
  }
  return copy;
}

export function structuredClone(value, options) {
  const copy = clone(value, new Map());
  for (const memory of options?.transfer ?? []) memory.transfer(0);
  return copy;
}
