/** Adds members as built-ins have them: writable and configurable, but not enumerable. */
export function define(target, members) {
  for (const key of Reflect.ownKeys(members)) {
    const descriptor = Object.getOwnPropertyDescriptor(members, key);
    Object.defineProperty(target, key, { ...descriptor, enumerable: false });
    // The bundler renames a class whose name is also used as a global.
    if (descriptor.value?.prototype) Object.defineProperty(descriptor.value, 'name', { value: key });
  }
  return target;
}

export function tag(Class, name) {
  Object.defineProperty(Class.prototype, Symbol.toStringTag, { value: name, configurable: true });
}

class PairIteration {
  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  forEach(visit, self) {
    for (const [name, value] of this) visit.call(self, value, name, this);
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

/** Gives a class that has `entries()` the other methods of a Web IDL pair iterator, as its own. */
export function iterateByEntries({ prototype }) {
  const { constructor, ...methods } = Object.getOwnPropertyDescriptors(PairIteration.prototype);
  Object.defineProperties(prototype, methods);
}
