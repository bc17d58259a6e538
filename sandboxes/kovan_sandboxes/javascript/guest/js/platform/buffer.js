// Node's Buffer.
import { native } from '../core/native.js';
import { numberMethods } from './buffer-numbers.js';
import { UTF8, UTF16, encodingNamed, findEncoding, wholeUtf8Length } from './encodings.js';
import { checkInteger, checkString, coded, outOfRange, wrongType, wrongValue } from './node-errors.js';

export const MAX_LENGTH = Number.MAX_SAFE_INTEGER;
const INSPECTED_BYTES = 50;

/** The class behind every Buffer. It takes what Uint8Array takes, without Buffer's checks. */
export class Bytes extends Uint8Array {
  constructor(source, offset, length) {
    super(source, offset, length);
  }
}

export function Buffer(value, encodingOrOffset, length) {
  return typeof value === 'number' ? Buffer.alloc(value) : Buffer.from(value, encodingOrOffset, length);
}
Buffer.prototype = Bytes.prototype;
Bytes.prototype.constructor = Buffer;
Object.setPrototypeOf(Buffer, Uint8Array);
Object.defineProperty(Buffer, Symbol.species, { value: Bytes, configurable: true });

const { fill, set, subarray } = Uint8Array.prototype;

const isArrayBuffer = (value) => value instanceof ArrayBuffer || value instanceof SharedArrayBuffer;

/** A Buffer over the same memory as an ArrayBuffer or any view of one; undefined for other values. */
export function bytesOf(value) {
  if (ArrayBuffer.isView(value)) return new Bytes(value.buffer, value.byteOffset, value.byteLength);
  return isArrayBuffer(value) ? new Bytes(value) : undefined;
}

function checkBytes(name, value) {
  if (!(value instanceof Uint8Array)) throw wrongType(name, 'an instance of Buffer or Uint8Array', value);
  return value;
}

function checkSize(size) {
  if (typeof size !== 'number') throw wrongType('size', 'of type number', size);
  if (!(size >= 0 && size <= MAX_LENGTH)) throw outOfRange('size', `>= 0 && <= ${MAX_LENGTH}`, size);
  return size;
}

const outOfBounds = (name) => coded(RangeError, 'ERR_BUFFER_OUT_OF_BOUNDS', `"${name}" is outside of buffer bounds`);
const whole = (value) => Math.trunc(value) || 0;

function fromArrayBuffer(memory, offset, length) {
  offset = +offset || 0;
  if (offset > memory.byteLength) throw outOfBounds('offset');
  if (length === undefined) return new Bytes(memory, offset);
  if (length > memory.byteLength - offset) throw outOfBounds('length');
  return new Bytes(memory, offset, length > 0 ? +length : 0);
}

const fromList = (list) => new Bytes(native.bytesFromList(list)?.buffer ?? list);

function fromObject(value, encodingOrOffset, length) {
  if (Array.isArray(value)) return fromList(value);
  if (value instanceof Uint8Array) return new Bytes(value);
  if (isArrayBuffer(value)) return fromArrayBuffer(value, encodingOrOffset, length);
  const plain = value.valueOf?.();
  if (plain != null && plain !== value && (typeof plain === 'string' || typeof plain === 'object')) {
    return Buffer.from(plain, encodingOrOffset, length);
  }
  if (value.length !== undefined || isArrayBuffer(value.buffer)) {
    const copy = new Bytes(typeof value.length === 'number' && value.length > 0 ? value.length : 0);
    if (copy.length) set.call(copy, value);
    return copy;
  }
  if (value.type === 'Buffer' && Array.isArray(value.data)) return fromList(value.data);
  const text = value[Symbol.toPrimitive]?.('string');
  return typeof text === 'string' ? Buffer.from(text, encodingOrOffset) : undefined;
}

const statics = {
  poolSize: 8192,

  // Older libraries call `from`, `alloc` and `allocUnsafe` with `new`, which a method would refuse.
  from: function (value, encodingOrOffset, length) {
    if (typeof value === 'string') {
      const named = typeof encodingOrOffset === 'string' && encodingOrOffset !== '';
      return new Bytes((named ? encodingNamed(encodingOrOffset) : UTF8).read(value));
    }
    const made = typeof value === 'object' && value !== null && fromObject(value, encodingOrOffset, length);
    if (made) return made;
    const kinds = 'of type string or an instance of Buffer, ArrayBuffer, or Array or an Array-like Object';
    throw wrongType('first argument', kinds, value);
  },

  of: (...bytes) => new Bytes(bytes),

  copyBytesFrom(view, offset = 0, length = view?.length) {
    if (!ArrayBuffer.isView(view)) throw wrongType('view', 'an instance of TypedArray', view);
    return bytesOf(view.slice(checkInteger('offset', offset), offset + checkInteger('length', length)));
  },

  alloc: function (size, filler, encoding) {
    const buffer = new Bytes(checkSize(size));
    if (typeof filler === 'number') return fill.call(buffer, filler);
    return filler === undefined || size === 0 ? buffer : buffer.fill(filler, 0, buffer.length, encoding);
  },

  allocUnsafe: function (size) {
    return new Bytes(checkSize(size));
  },
  allocUnsafeSlow: (size) => new Bytes(checkSize(size)),
  isBuffer: (value) => value instanceof Bytes,
  isEncoding: (name) => typeof name === 'string' && findEncoding(name) !== undefined,
  compare: (a, b) => native.compareBytes(checkBytes('buf1', a), checkBytes('buf2', b)),

  byteLength(value, encoding) {
    if (typeof value === 'string') return ((encoding && findEncoding(encoding)) || UTF8).size(value);
    if (ArrayBuffer.isView(value) || isArrayBuffer(value)) return value.byteLength;
    throw wrongType('string', 'of type string or an instance of Buffer or ArrayBuffer', value);
  },

  concat(list, length) {
    if (!Array.isArray(list)) throw wrongType('list', 'an instance of Array', list);
    if (list.length === 0) return new Bytes(0);
    let total = 0;
    for (let i = 0; i < list.length; i++) {
      total += (list[i] instanceof Uint8Array ? list[i] : checkBytes(`list[${i}]`, list[i])).length;
    }
    const joined = new Bytes(length === undefined ? total : checkInteger('length', length));
    for (let i = 0, at = 0; i < list.length && at < joined.length; at += list[i++].length) {
      const room = joined.length - at;
      set.call(joined, list[i].length > room ? subarray.call(list[i], 0, room) : list[i], at);
    }
    return joined;
  },
};

function search(buffer, value, offset, encoding, forward) {
  if (typeof offset === 'string') [offset, encoding] = [undefined, offset];
  offset = Number.isNaN(+offset) ? (forward ? 0 : buffer.length) : Math.trunc(offset);
  if (offset < 0) offset += buffer.length;

  let needle = value;
  if (typeof value === 'number') needle = new Bytes([value]);
  else if (typeof value === 'string') needle = new Bytes(encodingNamed(encoding).read(value));
  else if (!(value instanceof Uint8Array)) {
    throw wrongType('value', 'one of type number or string or an instance of Buffer or Uint8Array', value);
  }
  if (needle.length === 0) return Math.min(Math.max(offset, 0), buffer.length);

  const step = encoding !== undefined && findEncoding(encoding) === UTF16 ? 2 : 1;
  for (let from = forward ? Math.max(offset, 0) : offset; from >= 0;) {
    const found = forward
      ? native.findBytes(subarray.call(buffer, from), needle)
      : native.findLastBytes(subarray.call(buffer, 0, from + needle.length), needle);
    if (found < 0) break;
    const at = forward ? from + found : found;
    if (at % step === 0) return at;
    from = forward ? at + 1 : at - 1;
  }
  return -1;
}

function swap(buffer, width) {
  if (buffer.length % width) {
    throw coded(RangeError, 'ERR_INVALID_BUFFER_SIZE', `Buffer size must be a multiple of ${8 * width}-bits`);
  }
  for (let start = 0; start < buffer.length; start += width) {
    for (let low = start, high = start + width - 1; low < high; low++, high--) {
      const byte = buffer[low];
      buffer[low] = buffer[high];
      buffer[high] = byte;
    }
  }
  return buffer;
}

const methods = {
  toString(encoding, start, end) {
    if (start === undefined && end === undefined) return this.length ? encodingNamed(encoding).write(this) : '';
    const part = subarray.call(this, Math.max(whole(start), 0), end === undefined ? end : Math.max(whole(end), 0));
    return part.length ? encodingNamed(encoding).write(part) : '';
  },

  toJSON() {
    const data = [];
    for (let i = 0; i < this.length; i++) data.push(this[i]);
    return { type: 'Buffer', data };
  },

  inspect() {
    const hex = this.toString('hex', 0, INSPECTED_BYTES).replace(/..(?!$)/g, '$& ');
    const more = this.length - INSPECTED_BYTES;
    return `<Buffer ${hex}${more > 0 ? ` ... ${more} more byte${more > 1 ? 's' : ''}` : ''}>`;
  },

  write(text, offset, length, encoding) {
    if (typeof offset === 'string' && length === undefined) [offset, encoding] = [0, offset];
    else if (typeof length === 'string') [length, encoding] = [undefined, length];
    offset = offset === undefined ? 0 : checkInteger('offset', offset, 0, this.length);
    length = length === undefined ? this.length : checkInteger('length', length, 0, this.length);
    const room = Math.min(length, this.length - offset);
    const codec = encodingNamed(encoding || undefined);
    let bytes = new Uint8Array(codec.read(checkString('argument', text)));
    if (bytes.length > room) {
      // Only whole characters are written.
      bytes = bytes.subarray(0, codec === UTF16 ? room & ~1 : room);
      if (codec === UTF8) bytes = bytes.subarray(0, wholeUtf8Length(bytes));
    }
    set.call(this, bytes, offset);
    return bytes.length;
  },

  fill(value, offset, end, encoding) {
    if (typeof value === 'string' && typeof offset === 'string')
      [offset, end, encoding] = [undefined, undefined, offset];
    else if (typeof value === 'string' && typeof end === 'string') [end, encoding] = [undefined, end];
    offset = offset === undefined ? 0 : checkInteger('offset', offset);
    end = end === undefined ? this.length : checkInteger('end', end, 0, this.length);
    if (typeof value !== 'string' && !ArrayBuffer.isView(value)) return fill.call(this, value & 255, offset, end);
    if (value === '' || offset >= end) return fill.call(this, 0, offset, end);

    const pattern = bytesOf(value) ?? new Bytes(encodingNamed(encoding ?? undefined).read(value));
    if (pattern.length === 0) throw wrongValue('value', value);
    const target = subarray.call(this, offset, end);
    set.call(target, pattern.subarray(0, target.length));
    for (let filled = pattern.length; filled < target.length; filled *= 2) target.copyWithin(filled, 0, filled);
    return this;
  },

  copy(target, targetStart, sourceStart, sourceEnd = this.length) {
    if (!ArrayBuffer.isView(target)) checkBytes('target', target);
    targetStart = whole(targetStart);
    sourceStart = whole(sourceStart);
    sourceEnd = whole(sourceEnd);
    if (targetStart < 0) throw outOfRange('targetStart', '>= 0', targetStart);
    if (sourceStart < 0 || sourceStart > this.length)
      throw outOfRange('sourceStart', `>= 0 && <= ${this.length}`, sourceStart);
    if (sourceEnd < 0) throw outOfRange('sourceEnd', '>= 0', sourceEnd);
    const room = target.byteLength - targetStart;
    if (room <= 0) return 0;
    const part = subarray.call(this, sourceStart, Math.min(sourceEnd, sourceStart + room));
    set.call(target instanceof Uint8Array ? target : bytesOf(target), part, targetStart);
    return part.length;
  },

  equals(other) {
    return native.compareBytes(this, checkBytes('otherBuffer', other)) === 0;
  },

  compare(target, targetStart = 0, targetEnd = target?.length, sourceStart = 0, sourceEnd = this.length) {
    checkBytes('target', target);
    return native.compareBytes(
      subarray.call(
        this,
        checkInteger('sourceStart', sourceStart),
        checkInteger('sourceEnd', sourceEnd, 0, this.length),
      ),
      subarray.call(
        target,
        checkInteger('targetStart', targetStart),
        checkInteger('targetEnd', targetEnd, 0, target.length),
      ),
    );
  },

  indexOf(value, offset, encoding) {
    return search(this, value, offset, encoding, true);
  },
  lastIndexOf(value, offset, encoding) {
    return search(this, value, offset, encoding, false);
  },
  includes(value, offset, encoding) {
    return search(this, value, offset, encoding, true) !== -1;
  },

  slice: subarray,
  subarray,

  swap16() {
    return swap(this, 2);
  },
  swap32() {
    return swap(this, 4);
  },
  swap64() {
    return swap(this, 8);
  },
};
methods.toLocaleString = methods.toString;
methods[Symbol.for('nodejs.util.inspect.custom')] = methods.inspect;

// Undocumented, but libraries call them.
for (const name of ['ascii', 'base64', 'base64url', 'hex', 'latin1', 'ucs2', 'utf8']) {
  methods[`${name}Slice`] = function (start, end) {
    return methods.toString.call(this, name, start, end);
  };
  methods[`${name}Write`] = function (text, offset, length) {
    return methods.write.call(this, text, offset, length, name);
  };
}

Object.assign(Buffer, statics);
Object.assign(Buffer.prototype, numberMethods, methods);
native.setBufferToJson(methods.toJSON);
