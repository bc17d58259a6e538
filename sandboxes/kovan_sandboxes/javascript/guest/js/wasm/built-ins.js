// Some libraries bring polyfills, which would replace QuickJS's built-ins for every task. Importing this notes the
// built-ins as they are, and `restoreBuiltIns` puts them back once the libraries have loaded.
const constructors = Object.values(Object.getOwnPropertyDescriptors(globalThis)).map(({ value }) => value);
let noted = [...constructors, ...constructors.map((each) => each?.prototype)]
  .filter((owner) => owner instanceof Object || owner === Object.prototype)
  .map((owner) => [owner, Object.getOwnPropertyDescriptors(owner)]);

export function restoreBuiltIns() {
  for (const [owner, before] of noted) {
    for (const name of Reflect.ownKeys(owner)) {
      const { value } = Object.getOwnPropertyDescriptor(owner, name);
      if (!Object.hasOwn(before, name)) Reflect.deleteProperty(owner, name);
      else if (!Object.is(value, before[name].value)) Reflect.defineProperty(owner, name, before[name]);
    }
  }
  noted = undefined;
}
