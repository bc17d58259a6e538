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

const NOTHING = Buffer.alloc(0);

// Not a class, because libraries inherit from it in the old way.
function StringDecoder(encoding) {
  this.encoding = encodingNamed(encoding || undefined).name;
  this.unused = NOTHING;
}

StringDecoder.prototype.write = function (data) {
  if (typeof data === 'string') return data;
  let bytes = data instanceof Uint8Array ? data : bytesOf(data);
  if (this.unused.length) bytes = Buffer.concat([this.unused, bytes]);
  const length = WHOLE_LENGTHS[this.encoding]?.(bytes) ?? bytes.length;
  const isWhole = length === bytes.length;
  this.unused = isWhole ? NOTHING : Buffer.from(bytes.subarray(length));
  return encodingNamed(this.encoding).write(isWhole ? bytes : bytes.subarray(0, length));
};

StringDecoder.prototype.end = function (data) {
  const text = data === undefined ? '' : this.write(data);
  const { unused } = this;
  this.unused = NOTHING;
  return unused.length ? text + unused.toString(this.encoding) : text;
};

module.exports = { StringDecoder };
