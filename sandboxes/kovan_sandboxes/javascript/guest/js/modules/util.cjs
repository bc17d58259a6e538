const { format, formatWithOptions, inspect, stripVTControlCharacters } = require('node-inspect-extracted');
const { native } = require('../core/native.js');
const { refuse, wrongType } = require('../platform/node-errors.js');
const { TextDecoder, TextEncoder } = require('../platform/text-codecs.js');

const isOf =
  (...names) =>
  (value) =>
    names.includes(native.className(value));
const isTagged =
  (...names) =>
  (value) =>
    names.includes(value?.[Symbol.toStringTag]);

const PLAIN_CLASSES = `ArrayBuffer SharedArrayBuffer DataView Date Map Set WeakMap WeakSet Promise RegExp Int8Array Uint8Array
  Uint8ClampedArray Int16Array Uint16Array Int32Array Uint32Array Float16Array Float32Array Float64Array BigInt64Array BigUint64Array`;
const BOXES = ['BigInt', 'Boolean', 'Number', 'String', 'Symbol'];

const types = {
  ...Object.fromEntries(PLAIN_CLASSES.split(/\s+/).map((name) => [`is${name}`, isOf(name)])),
  ...Object.fromEntries(BOXES.map((name) => [`is${name}Object`, isOf(name)])),
  isAnyArrayBuffer: isOf('ArrayBuffer', 'SharedArrayBuffer'),
  isArgumentsObject: isOf('Arguments'),
  isArrayBufferView: ArrayBuffer.isView,
  isAsyncFunction: isTagged('AsyncFunction', 'AsyncGeneratorFunction'),
  isBoxedPrimitive: isOf(...BOXES),
  isCryptoKey: isTagged('CryptoKey'),
  isExternal: () => false,
  isGeneratorFunction: isTagged('GeneratorFunction', 'AsyncGeneratorFunction'),
  isGeneratorObject: isOf('Generator', 'AsyncGenerator'),
  isKeyObject: isTagged('KeyObject'),
  isMapIterator: isOf('Map Iterator'),
  isModuleNamespaceObject: () => false,
  isNativeError: isOf('Error'),
  isProxy: isOf('Proxy'),
  isSetIterator: isOf('Set Iterator'),
  isTypedArray: (value) => ArrayBuffer.isView(value) && !types.isDataView(value),
};

function promisify(original) {
  if (typeof original !== 'function') throw wrongType('original', 'of type function', original);
  return (
    original[promisify.custom] ??
    function (...given) {
      return new Promise((resolve, reject) =>
        original.call(this, ...given, (error, value) => (error ? reject(error) : resolve(value))),
      );
    }
  );
}
promisify.custom = Symbol.for('nodejs.util.promisify.custom');

const callbackify = (original) =>
  function (...given) {
    const callback = given.pop();
    original.apply(this, given).then((value) => callback(null, value), callback);
  };

function inherits(Child, Parent) {
  Object.defineProperty(Child, 'super_', { value: Parent, writable: true, configurable: true });
  Object.setPrototypeOf(Child.prototype, Parent.prototype);
}

const debuglog = () => Object.assign(() => {}, { enabled: false });

Object.assign(exports, {
  ...{
    TextDecoder,
    TextEncoder,
    callbackify,
    debuglog,
    format,
    formatWithOptions,
    inherits,
    inspect,
    promisify,
    types,
  },
  _extend: Object.assign,
  debug: debuglog,
  deprecate: (original) => original,
  isArray: Array.isArray,
  stripVTControlCharacters,
  toUSVString: (text) => `${text}`.toWellFormed(),
});
refuse(
  exports,
  'util',
  'MIMEParams MIMEType aborted diff getCallSites getSystemErrorMap getSystemErrorName parseArgs parseEnv styleText',
);

// Last, because it needs `types` as it loads.
const { isDeepStrictEqual } = require('../../node_modules/assert/build/internal/util/comparisons.js');
exports.isDeepStrictEqual = isDeepStrictEqual;
