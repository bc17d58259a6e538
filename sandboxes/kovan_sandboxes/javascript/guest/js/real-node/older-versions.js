// wasm has built-ins that are newer than the operator's Node may be. Code that moves here must not lose them.
import { loadBundle } from './bundles.js';

const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 20 || (major === 20 && minor < 19)) throw new Error(`Node ${process.version} is older than 20.19`);

// What `bundles/polyfills.js` installs.
const NEWER = [
  [globalThis, 'Iterator'],
  [Array, 'fromAsync'],
  [ArrayBuffer.prototype, 'detached transfer transferToFixedLength'],
  [Error, 'isError'],
  [Map, 'groupBy'],
  [Math, 'f16round sumPrecise'],
  [Object, 'groupBy'],
  [Object.getPrototypeOf(Object.getPrototypeOf([].keys())), 'drop every filter find flatMap forEach map reduce some take toArray'],
  [Promise, 'try withResolvers'],
  [RegExp, 'escape'],
  [Set.prototype, 'difference intersection isDisjointFrom isSubsetOf isSupersetOf symmetricDifference union'],
  [Uint8Array, 'fromBase64 fromHex'],
  [Uint8Array.prototype, 'toBase64 toHex'],
];

/** Each one that is missing loads the polyfills when it is first read. V8 adds some of them after reading a snapshot. */
export function offerNewerBuiltIns() {
  const missing = NEWER.flatMap(([owner, names]) => names.split(' ').map((name) => [owner, name])).filter(
    ([owner, name]) => !(name in owner),
  );
  for (const [owner, name] of missing) {
    Object.defineProperty(owner, name, {
      configurable: true,
      get() {
        for (const [each, key] of missing) if (Object.getOwnPropertyDescriptor(each, key)?.set) delete each[key];
        loadBundle('polyfills');
        return this[name];
      },
      set(value) {
        Object.defineProperty(this, name, { value, writable: true, configurable: true, enumerable: this !== owner });
      },
    });
  }
}
