// TextEncoder and TextDecoder. Unicode is decoded here, and the legacy encodings by the host.
import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { Buffer, bytesOf } from './buffer.js';
import { tag } from './define.js';
import { wholeUtf8Length } from './encodings.js';
import { checkString, coded, wrongType } from './node-errors.js';

export class TextEncoder {
  get encoding() {
    return 'utf-8';
  }

  encode(text = '') {
    return new Uint8Array(native.fromUtf8(`${text}`));
  }

  encodeInto(text, target) {
    if (!(target instanceof Uint8Array)) throw wrongType('dest', 'an instance of Uint8Array', target);
    const start = checkString('src', text).slice(0, target.length + 1);
    const written = bytesOf(target).write(start);
    return { read: native.toUtf8(target.subarray(0, written)).length, written };
  }
}

// A decoder gives [text, how many bytes it used, whether they were valid]. Unless it is at the end of the input,
// it leaves an unfinished character unused.

function decodeUtf8(bytes, atEnd, fatal) {
  const used = atEnd ? bytes : bytes.subarray(0, wholeUtf8Length(bytes));
  return [native.toUtf8(used), used.length, !fatal || native.isUtf8(used)];
}

function decodeUtf16(bytes, atEnd, bigEndian) {
  const units = bytes.subarray(0, bytes.length & ~1);
  let text = native.toUtf16(bigEndian ? Buffer.from(units).swap16() : units);
  if ((text.charCodeAt(text.length - 1) & 0xfc00) === 0xd800) text = text.slice(0, -1);
  const isCut = atEnd && 2 * text.length < bytes.length;
  return [
    text.toWellFormed() + (isCut ? '\ufffd' : ''),
    atEnd ? bytes.length : 2 * text.length,
    !isCut && text.isWellFormed(),
  ];
}

const UNICODE = {
  __proto__: null,
  'utf-8': decodeUtf8,
  'utf-16le': (bytes, atEnd) => decodeUtf16(bytes, atEnd, false),
  'utf-16be': (bytes, atEnd) => decodeUtf16(bytes, atEnd, true),
};

const knownLabels = new Map([['utf8', 'utf-8'], ...Object.keys(UNICODE).map((name) => [name, name])]);

function encodingOf(label) {
  const key = label.trim().toLowerCase();
  if (!knownLabels.has(key)) knownLabels.set(key, callHost('text.encoding', key));
  const encoding = knownLabels.get(key);
  if (!encoding) throw coded(RangeError, 'ERR_ENCODING_NOT_SUPPORTED', `The "${label}" encoding is not supported`);
  return encoding;
}

const NOTHING = new Uint8Array(0);

export class TextDecoder {
  #encoding;
  #fatal;
  #ignoreBOM;
  #unused = NOTHING;
  #atStart = true;

  constructor(label = 'utf-8', options) {
    this.#encoding = encodingOf(`${label}`);
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding() {
    return this.#encoding;
  }
  get fatal() {
    return this.#fatal;
  }
  get ignoreBOM() {
    return this.#ignoreBOM;
  }

  decode(input = NOTHING, options) {
    let bytes = input instanceof Uint8Array ? input : bytesOf(input);
    if (!bytes) throw wrongType('input', 'an instance of SharedArrayBuffer, ArrayBuffer or ArrayBufferView', input);
    if (this.#unused.length) bytes = Buffer.concat([this.#unused, bytes]);
    const atEnd = !options?.stream;
    const unicode = UNICODE[this.#encoding];
    const [text, used, valid] = unicode
      ? unicode(bytes, atEnd, this.#fatal)
      : callHost('text.decode', this.#encoding, bytes, atEnd);
    const dropsMark = unicode && this.#atStart && !this.#ignoreBOM && text[0] === '\ufeff';
    this.#unused = used < bytes.length ? new Uint8Array(bytes.subarray(used)) : NOTHING;
    this.#atStart = atEnd || (this.#atStart && !text);
    if (this.#fatal && !valid) {
      throw coded(
        TypeError,
        'ERR_ENCODING_INVALID_ENCODED_DATA',
        `The encoded data was not valid for encoding ${this.#encoding}`,
      );
    }
    return dropsMark ? text.slice(1) : text;
  }
}

tag(TextEncoder, 'TextEncoder');
tag(TextDecoder, 'TextDecoder');
