const { native } = require('../core/native.js');
const { Buffer, INSPECTED_BYTES, MAX_LENGTH, bytesOf } = require('../platform/buffer.js');
const { refuse } = require('../platform/node-errors.js');

const MAX_STRING_LENGTH = 2 ** 29 - 24;

module.exports = {
  Buffer,
  SlowBuffer: (size) => Buffer.alloc(size),
  INSPECT_MAX_BYTES: INSPECTED_BYTES,
  atob,
  btoa,
  constants: { MAX_LENGTH, MAX_STRING_LENGTH },
  kMaxLength: MAX_LENGTH,
  kStringMaxLength: MAX_STRING_LENGTH,
  isAscii: (data) => bytesOf(data).every((byte) => byte < 0x80),
  isUtf8: (data) => native.isUtf8(bytesOf(data)),
};

refuse(module.exports, 'buffer', 'Blob File resolveObjectURL transcode');
