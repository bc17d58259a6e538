// For Node, what the wasm guest has in C. `core/native.js` takes it from the global object.
import { isAscii } from 'node:buffer';
import process from 'node:process';
import { Script } from 'node:vm';

import { encodeWithByteLists, isLongBuffer } from './byte-lists.js';
import { callHost } from './host-link.js';
import { usesGlobal } from './scopes.js';

const { parse, stringify } = JSON;
const [QUOTE, BACKSLASH, COMMA, SPACE, OPEN_LIST, CLOSE_LIST, OPEN_RECORD, CLOSE_RECORD] = Buffer.from('"\\, []{}');
const MOST_COPIED_VALUES = 200;

const quoteBigIntegers = (key, value) => (typeof value === 'bigint' ? String(value) : value);

function encode(value) {
  if (Array.isArray(value) && value.some(isLongBuffer)) return encodeWithByteLists(value, encode);
  try {
    return Buffer.from(stringify(value) ?? 'null');
  } catch (error) {
    // A replacer halves the speed, so only a value that needs one gets it.
    if (error?.message?.includes('BigInt')) return Buffer.from(stringify(value, quoteBigIntegers));
    throw error;
  }
}

/** The comma or bracket after the JSON value that starts at `at`. */
function endOfValue(bytes, at) {
  for (let depth = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) {
      while (bytes[++at] !== QUOTE && at < bytes.length) if (bytes[at] === BACKSLASH) at++;
    } else if (byte === OPEN_LIST || byte === OPEN_RECORD) depth++;
    else if (byte === CLOSE_LIST || byte === CLOSE_RECORD ? depth-- === 0 : byte === COMMA && depth === 0) break;
  }
  return at;
}

function decode(bytes, offset) {
  const text = offset === undefined ? bytes : bytes.subarray(offset, endOfValue(bytes, offset));
  return parse(text.toString(isAscii(text) ? 'latin1' : 'utf8'));
}

function elementOffsets(bytes) {
  const offsets = [];
  for (let at = bytes.indexOf(OPEN_LIST); bytes[at] === OPEN_LIST || bytes[at] === COMMA; at = endOfValue(bytes, at)) {
    while (bytes[++at] <= SPACE);
    if (bytes[at] !== CLOSE_LIST) offsets.push(at);
  }
  return offsets;
}

/** V8 cannot copy on first use. So small data is copied at once, and the rest of large data is shown through views. */
function lazyCopy(original, viewOf) {
  let room = MOST_COPIED_VALUES;
  function copyOf(value) {
    if (--room < 0 || typeof value !== 'object' || value === null) return viewOf(value);
    if (Array.isArray(value)) return value.length > room && value !== original ? viewOf(value) : value.map(copyOf);
    const copy = { ...value };
    for (const key of Object.keys(copy)) copy[key] = copyOf(copy[key]);
    return copy;
  }
  return copyOf(original);
}

function evaluate(source, filename, onlyParses) {
  let script;
  try {
    script = new Script(source, { filename, importModuleDynamically: (...request) => native.importModule(...request) });
  } catch (error) {
    // Node heads the stack with an excerpt of the source. The core expects the place as a frame.
    error.stack = `${error}\n    at ${error.stack.split('\n', 1)[0]}:1`;
    throw error;
  }
  return onlyParses ? undefined : script.runInThisContext();
}

// As in wasm, what the runtime held before the task is left out.
let idleMemory = 0;
const peakMemory = () => process.resourceUsage().maxRSS * 1024 - idleMemory;
export const noteIdleMemory = () => (idleMemory = peakMemory());

const native = { callHost, encode, decode, elementOffsets, lazyCopy, evaluate, usesGlobal, peakMemory };
native.flatten = Symbol('flatten'); // only wasm's JSON writer asks views for it
globalThis.native = native;
