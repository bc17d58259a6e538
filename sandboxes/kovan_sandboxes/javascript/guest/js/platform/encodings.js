// Node's encodings. `read` turns text into an ArrayBuffer, and `write` a Uint8Array into text.
import { native } from '../core/native.js';
import { coded } from './node-errors.js';

const { toBase64, toHex } = Uint8Array.prototype;
const URL_SAFE = { alphabet: 'base64url', omitPadding: true };

const base64Size = (text) => ((text.length - (text.endsWith('==') ? 2 : text.endsWith('=') ? 1 : 0)) * 3) >>> 2;
const encoding = (name, read, write, size) => ({ name, read, write, size });

export const UTF8 = encoding('utf8', native.fromUtf8, native.toUtf8, native.utf8Size);
export const UTF16 = encoding('utf16le', native.fromUtf16, native.toUtf16, (text) => text.length * 2);
const LATIN1 = encoding('latin1', native.fromLatin1, native.toLatin1, (text) => text.length);

const ENCODINGS = {
  __proto__: null,
  utf8: UTF8,
  'utf-8': UTF8,
  utf16le: UTF16,
  'utf-16le': UTF16,
  ucs2: UTF16,
  'ucs-2': UTF16,
  latin1: LATIN1,
  binary: LATIN1,
  ascii: encoding('ascii', native.fromLatin1, native.toAscii, (text) => text.length),
  hex: encoding(
    'hex',
    native.fromHex,
    (bytes) => toHex.call(bytes),
    (text) => text.length >>> 1,
  ),
  base64: encoding('base64', native.fromBase64, (bytes) => toBase64.call(bytes), base64Size),
  base64url: encoding('base64url', native.fromBase64, (bytes) => toBase64.call(bytes, URL_SAFE), base64Size),
};

export const findEncoding = (name) => ENCODINGS[name] ?? ENCODINGS[`${name}`.toLowerCase()];

export function encodingNamed(name) {
  if (name === undefined) return UTF8;
  const found = ENCODINGS[name] ?? findEncoding(name);
  if (!found) throw coded(TypeError, 'ERR_UNKNOWN_ENCODING', `Unknown encoding: ${name}`);
  return found;
}

/** The length of the longest start of `bytes` that does not end inside a UTF-8 character. */
export function wholeUtf8Length(bytes) {
  for (let back = 1; back <= 3 && back <= bytes.length; back++) {
    const byte = bytes[bytes.length - back];
    if (byte < 0x80 || byte > 0xf4) break;
    if (byte >= 0xc0)
      return byte >= 0xc2 && back < (byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4) ? bytes.length - back : bytes.length;
  }
  return bytes.length;
}
