const { Buffer, bytesOf } = require('../platform/buffer.js');
const { encodingNamed, wholeUtf8Length } = require('../platform/encodings.js');

const wholeTriples = (bytes) => bytes.length - (bytes.length % 3);

// How many bytes can be turned into text before more arrive.
const WHOLE_LENGTHS = {
  utf8: wholeUtf8Length,
  base64: wholeTriples,
  base64url: wholeTriples,
  utf16le(bytes) {
    const length = bytes.length & ~1;
    return (bytes[length - 1] & 0xfc) === 0xd8 ? length - 2 : length;
  },
};

// Not a class, because libraries inherit from it in the old way.
function StringDecoder(encoding) {
  this.encoding = encodingNamed(encoding || undefined).name;
  this.unused = Buffer.alloc(0);
}

StringDecoder.prototype.write = function (data) {
  if (typeof data === 'string') return data;
  const bytes = this.unused.length ? Buffer.concat([this.unused, bytesOf(data)]) : bytesOf(data);
  const length = WHOLE_LENGTHS[this.encoding]?.(bytes) ?? bytes.length;
  this.unused = Buffer.from(bytes.subarray(length));
  return bytes.toString(this.encoding, 0, length);
};

StringDecoder.prototype.end = function (data) {
  const text = (data === undefined ? '' : this.write(data)) + this.unused.toString(this.encoding);
  this.unused = Buffer.alloc(0);
  return text;
};

module.exports = { StringDecoder };
