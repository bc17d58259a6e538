// Turns a template's prepared code into one function that serves all items.
import { fail, swallow } from './errors.js';
import { FUNCTIONS } from './functions.js';
import { bindMethod, callMethod } from './methods/index.js';
import { copyOf, shielded } from './shield.js';

const words = (text) => new Set(text.split(/\s+/));

const BUILT_IN = words(`Array ArrayBuffer Atomics BigInt BigInt64Array BigUint64Array Boolean DataView Date Error
  EvalError Float32Array Float64Array Infinity Int16Array Int32Array Int8Array Intl JSON Map Math NaN Number Object
  RangeError ReferenceError RegExp Set SharedArrayBuffer String Symbol SyntaxError TypeError URIError Uint16Array
  Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakSet arguments decodeURI decodeURIComponent encodeURI
  encodeURIComponent isFinite isNaN parseFloat parseInt undefined`);
// Workflows written for n8n find an empty object under each of these.
const EMPTIED = words(`AsyncFunction AsyncGenerator AsyncGeneratorFunction Buffer Function Generator GeneratorFunction
  Promise Proxy Reflect WebAssembly Window XMLHttpRequest __dirname __filename alert clearImmediate confirm document
  escape eval fetch global globalThis module process prompt queueMicrotask require self setImmediate setInterval
  setTimeout unescape uneval window`);

/**
 * Gives `run(fields, results)`, which puts the value of each code in `results`, for the current item.
 * `names` has the `$` names. The function's `usesNames` says whether it needs more of them than `$json`.
 */
export function compile(codes, names) {
  const writes = codes.some((code) => code.writes);
  const mentioned = [...new Set(codes.flatMap((code) => code.names))].filter((name) => !BUILT_IN.has(name));
  const readsParameters = mentioned.includes('$parameter');
  const origin = (name) => (name === '$node' && readsParameters ? '$$nodeWithParameters' : name);
  const declarations = mentioned.map((name) => `${name}=${valueOf(origin(name), names, writes)}`);
  const steps = codes.map(({ source }, at) => `try{$$out[${at}]=(${source})}catch(e){$$out[${at}]=$$swallow(e)}`);
  const body = `return function($$json,$$out){var ${['$$held', ...declarations]};${steps.join('')}}`;
  // Extension methods use Luxon, whose default zone is set when its name is first read.
  if (body.includes('$$call') || body.includes('$$method')) void names.DateTime;
  const run = functionOf('$$names,$$functions,$$call,$$method,$$swallow,$$copy,$$shielded', body)(
    ...[names, FUNCTIONS, callMethod, bindMethod, swallow, copyOf, shielded],
  );
  run.usesNames = mentioned.some((name) => name !== '$json' && name in names);
  return run;
}

// `prepare` has found the code valid, so an error here is QuickJS's own, which no enclosing template may swallow.
function functionOf(parameters, body) {
  try {
    return new Function(parameters, body);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return fail(error.message, "kovan's JavaScript engine cannot compile this expression. Write it more simply.");
  }
}

function valueOf(name, names, writes) {
  if (name === '$json') return writes ? '$$copy($$json)' : '$$json';
  if (name in FUNCTIONS) return `$$functions.${name}`;
  if (name in names) return writes ? `$$shielded($$names,"${name}")` : `$$names.${name}`;
  return EMPTIED.has(name) ? '{}' : 'undefined';
}
