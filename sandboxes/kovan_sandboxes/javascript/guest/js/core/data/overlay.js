// A copy-on-write view: it shows what is written to the original, and keeps its own writes to itself.
import { native } from '../native.js';

const DELETED = Symbol('deleted');

/** `isLive` says that code can also reach the original, and may change it. */
export function overlay(value, isLive = false) {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return new Proxy([], new ListOverlay(value, Object.create(null), isLive, isLive));
  if (typeof value.toJSON === 'function') return value.toJSON();
  return Object.getPrototypeOf(value) === Object.prototype ? new Proxy({}, new RecordOverlay(value, isLive)) : value;
}

/** A view of a list that keeps its order. `elements` holds, by index, the views of those read so far. */
export const overlayOfItems = (list, elements, isLive) => new Proxy([], new ListOverlay(list, elements, isLive, false));

class RecordOverlay {
  constructor(original, isLive) {
    this.original = original;
    this.isLive = isLive;
    this.own = Object.create(null);
  }

  get(target, key) {
    const own = this.own[key];
    if (own !== undefined) return own === DELETED ? undefined : own;
    const value = this.original[key];
    if (typeof value !== 'object' || value === null || !Object.hasOwn(this.original, key)) return value;
    return (this.own[key] = overlay(value, this.isLive));
  }

  set(target, key, value) {
    this.own[key] = value === undefined ? DELETED : value;
    return true;
  }

  defineProperty(target, key, { value }) {
    return this.set(target, key, value);
  }

  deleteProperty(target, key) {
    return this.set(target, key, undefined);
  }

  has(target, key) {
    return key in this.own ? this.own[key] !== DELETED : key in this.original;
  }

  ownKeys() {
    const added = Object.keys(this.own).filter((key) => !Object.hasOwn(this.original, key));
    return Object.keys(this.original)
      .concat(added)
      .filter((key) => this.own[key] !== DELETED);
  }

  getOwnPropertyDescriptor(target, key) {
    const exists = key in this.own ? this.own[key] !== DELETED : Object.hasOwn(this.original, key);
    return exists ? { value: this.get(target, key), writable: true, enumerable: true, configurable: true } : undefined;
  }

  [native.flatten]() {
    const flat = { ...this.original, ...this.own };
    for (const key in this.own) if (flat[key] === DELETED) flat[key] = undefined;
    return flat;
  }

  // A frozen target would forbid every answer above, so the view refuses to be frozen.
  preventExtensions() {
    return false;
  }
}

// Reading an element costs the same in a list of any length. Anything else copies the list into the proxy's target.
class ListOverlay {
  constructor(original, elements, isLive, mayBeReordered) {
    this.original = original;
    this.elements = elements;
    this.isLive = isLive;
    this.mayBeReordered = mayBeReordered;
  }

  get(target, key) {
    if (!this.original) return target[key];
    const value = this.original[key];
    if (typeof value !== 'object' || value === null || !Object.hasOwn(this.original, key)) return value;
    // Views are kept by index, so once there is one, the list keeps the order that it has now. So does n8n's.
    if (this.mayBeReordered) [this.original, this.mayBeReordered] = [this.original.slice(), false];
    return (this.elements[key] ??= overlay(value, this.isLive));
  }

  has(target, key) {
    return key in (this.original ?? target);
  }

  [native.flatten](target) {
    return this.original ? Object.assign([...this.original], this.elements) : target;
  }

  copyInto(target) {
    for (let index = 0; index < this.original?.length; index++) target[index] = this.get(target, index);
    this.original = undefined;
    return target;
  }
}

for (const trap of ['defineProperty', 'deleteProperty', 'ownKeys', 'getOwnPropertyDescriptor', 'preventExtensions']) {
  ListOverlay.prototype[trap] = function (target, ...rest) {
    return Reflect[trap](this.copyInto(target), ...rest);
  };
}

ListOverlay.prototype.set = function (target, key, value) {
  return Reflect.set(this.copyInto(target), key, value);
};
