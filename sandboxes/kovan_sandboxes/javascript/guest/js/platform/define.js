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
