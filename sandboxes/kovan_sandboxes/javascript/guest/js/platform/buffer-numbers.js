// Buffer's readUInt32LE, writeDoubleBE and their many siblings.
import { checkInteger, coded, outOfRange, wrongType } from './node-errors.js';

export const numberMethods = {};

const scratch = new DataView(new ArrayBuffer(8));
const scratchBytes = new Uint8Array(scratch.buffer);

function checkRoom(buffer, offset, size) {
  if (typeof offset !== 'number') throw wrongType('offset', 'of type number', offset);
  if (buffer[offset] !== undefined && buffer[offset + size - 1] !== undefined) return;
  if (Math.floor(offset) !== offset) throw outOfRange('offset', 'an integer', offset);
  if (buffer.length < size)
    throw coded(RangeError, 'ERR_BUFFER_OUT_OF_BOUNDS', 'Attempt to access memory outside buffer bounds');
  throw outOfRange('offset', `>= 0 and <= ${buffer.length - size}`, offset);
}

function checkFits(value, size, signed) {
  const bits = 8 * size - (signed ? 1 : 0);
  const big = typeof value === 'bigint';
  const limit = big ? 2n ** BigInt(bits) : 2 ** bits;
  if (!(value < (signed ? -limit : 0) || (big ? value >= limit : value > limit - 1))) return;
  const n = big ? 'n' : '';
  const range =
    size > 4
      ? `>= ${signed ? `-(2${n} ** ${bits}${n})` : `0${n}`} and < 2${n} ** ${bits}${n}`
      : `>= ${signed ? -limit : 0} and <= ${limit - 1}`;
  throw outOfRange('value', range, value);
}

function readInteger(buffer, offset, size, signed, little) {
  checkRoom(buffer, offset, size);
  let value = 0;
  for (let i = 0; i < size; i++) value = value * 256 + buffer[little ? offset + size - 1 - i : offset + i];
  return signed && value >= 2 ** (8 * size - 1) ? value - 2 ** (8 * size) : value;
}

function writeInteger(buffer, value, offset, size, signed, little) {
  checkFits((value = +value), size, signed);
  checkRoom(buffer, offset, size);
  value = Math.trunc(value);
  for (let i = 0; i < size; i++, value = Math.floor(value / 256))
    buffer[little ? offset + i : offset + size - 1 - i] = value;
  return offset + size;
}

function add(name, read, write) {
  for (const spelling of new Set([name, name.replace('UInt', 'Uint')])) {
    numberMethods[`read${spelling}`] = read;
    numberMethods[`write${spelling}`] = write;
  }
}

function addInteger(name, size, signed, little) {
  add(
    name,
    function (offset = 0) {
      return readInteger(this, offset, size, signed, little);
    },
    function (value, offset = 0) {
      return writeInteger(this, value, offset, size, signed, little);
    },
  );
}

function addSizedInteger(name, signed, little) {
  add(
    name,
    function (offset, size) {
      return readInteger(this, offset, checkInteger('byteLength', size, 1, 6), signed, little);
    },
    function (value, offset, size) {
      return writeInteger(this, value, offset, checkInteger('byteLength', size, 1, 6), signed, little);
    },
  );
}

function addByDataView(name, type, size, little) {
  const [get, set] = [scratch[`get${type}`], scratch[`set${type}`]];
  add(
    name,
    function (offset = 0) {
      checkRoom(this, offset, size);
      for (let i = 0; i < size; i++) scratchBytes[i] = this[offset + i];
      return get.call(scratch, 0, little);
    },
    function (value, offset = 0) {
      if (type.startsWith('Big')) checkFits(value, size, type === 'BigInt64');
      checkRoom(this, offset, size);
      set.call(scratch, 0, value, little);
      for (let i = 0; i < size; i++) this[offset + i] = scratchBytes[i];
      return offset + size;
    },
  );
}

addInteger('Int8', 1, true);
addInteger('UInt8', 1, false);
for (const [order, little] of [
  ['LE', true],
  ['BE', false],
]) {
  for (const [kind, signed] of [
    ['Int', true],
    ['UInt', false],
  ]) {
    addInteger(`${kind}16${order}`, 2, signed, little);
    addInteger(`${kind}32${order}`, 4, signed, little);
    addSizedInteger(`${kind}${order}`, signed, little);
  }
  addByDataView(`Float${order}`, 'Float32', 4, little);
  addByDataView(`Double${order}`, 'Float64', 8, little);
  addByDataView(`BigInt64${order}`, 'BigInt64', 8, little);
  addByDataView(`BigUInt64${order}`, 'BigUint64', 8, little);
}
