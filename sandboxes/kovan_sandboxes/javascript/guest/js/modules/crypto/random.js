import { native } from '../../core/native.js';
import { Bytes, bytesOf } from '../../platform/buffer.js';
import { checkInteger, outOfRange, wrongType } from '../../platform/node-errors.js';

// Small draws share one host call. The pool is empty in the snapshot, so no two tasks share a byte.
const pool = new Bytes(2048);
let drawn = pool.length;

function draw(size) {
  if (drawn + size > pool.length) {
    native.fillRandom(pool);
    drawn = 0;
  }
  return pool.subarray(drawn, (drawn += size));
}

function fill(bytes) {
  if (bytes.length > pool.length / 8) native.fillRandom(bytes);
  else bytes.set(draw(bytes.length));
  return bytes;
}

export const randomBytes = (size) => fill(new Bytes(checkInteger('size', size, 0, 2 ** 31 - 1)));

export function randomFillSync(target, offset = 0, size = undefined) {
  const bytes = bytesOf(target);
  if (!bytes) throw wrongType('buf', 'an instance of ArrayBuffer or ArrayBufferView', target);
  const unit = target.BYTES_PER_ELEMENT ?? 1;
  const start = checkInteger('offset', offset * unit, 0, bytes.length);
  fill(
    bytes.subarray(
      start,
      size === undefined ? size : start + checkInteger('size', size * unit, 0, bytes.length - start),
    ),
  );
  return target;
}

export const getRandomValues = (target) => randomFillSync(target);

export function randomUUID() {
  const bytes = draw(16);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  const hex = bytes.toString('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
}

const WIDEST_RANGE = 2 ** 48 - 1;

export function randomInt(min, max) {
  if (max === undefined) [min, max] = [0, min];
  if (!Number.isSafeInteger(min)) throw wrongType('min', 'a safe integer', min);
  if (!Number.isSafeInteger(max)) throw wrongType('max', 'a safe integer', max);
  if (max <= min) throw outOfRange('max', `greater than the value of "min" (${min})`, max);
  const range = max - min;
  if (range > WIDEST_RANGE) throw outOfRange('max - min', `<= ${WIDEST_RANGE}`, range);
  for (;;) {
    // Draws from the last, incomplete run of the range would favour low numbers.
    const number = draw(6).readUIntBE(0, 6);
    if (number < WIDEST_RANGE - (WIDEST_RANGE % range)) return min + (number % range);
  }
}
