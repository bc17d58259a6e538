// Symmetric ciphers. The host transforms the bytes; padding and encodings are done here.
// A host call costs more than a short message, so a cipher makes none until it has data.
import { StringDecoder } from 'string_decoder';
import { callHost } from '../../core/host.js';
import { Buffer, Bytes } from '../../platform/buffer.js';
import { checkString, coded } from '../../platform/node-errors.js';
import { NO_BYTES, toBytes } from './data.js';
import { secretBytes } from './keys.js';

const invalidState = (operation) =>
  coded(Error, 'ERR_CRYPTO_INVALID_STATE', `Invalid state for operation ${operation}`);

/** Subclasses give `transform(bytes)` and `finish()`. */
export class Cipher {
  #isDone = false;
  #decoder;

  update(data, inputEncoding, outputEncoding) {
    if (this.#isDone) throw new Error('Trying to add data in unsupported state');
    return this.#output(this.transform(toBytes('data', data, inputEncoding)), outputEncoding, 'write');
  }

  final(outputEncoding) {
    if (this.#isDone) throw coded(Error, 'ERR_CRYPTO_INVALID_STATE', 'Invalid state');
    this.#isDone = true;
    return this.#output(this.finish(), outputEncoding, 'end');
  }

  setAutoPadding() {
    return this;
  }

  setAAD() {
    throw invalidState('setAAD');
  }

  setAuthTag() {
    throw invalidState('setAuthTag');
  }

  getAuthTag() {
    throw invalidState('getAuthTag');
  }

  #output(bytes, encoding, step) {
    if (!encoding || encoding === 'buffer') return new Bytes(bytes);
    if (encoding === 'hex' && !this.#decoder) return Buffer.prototype.toString.call(bytes, encoding);
    return (this.#decoder ??= new StringDecoder(encoding))[step](bytes);
  }
}

/** CBC and ECB. The host keeps nothing, and each `update` also works out what `final` would give after it. */
class BlockCipher extends Cipher {
  #kind;
  #key;
  #iv;
  #encrypts;
  #pads = true;
  #held = NO_BYTES;
  #lastBlock;

  constructor(kind, key, iv, encrypts) {
    super();
    this.#kind = kind;
    this.#key = key;
    this.#iv = iv;
    this.#encrypts = encrypts;
  }

  setAutoPadding(pads) {
    this.#pads = Boolean(pads);
    return this;
  }

  transform(given) {
    const { name, blockSize } = this.#kind;
    const bytes = this.#held.length ? Buffer.concat([this.#held, given]) : given;
    const { length } = bytes;
    const rest = length % blockSize;
    const input = new Uint8Array(length - rest + blockSize);
    input.set(bytes);
    input.fill(blockSize - rest, length);
    const output = callHost('crypto.cipherBlocks', name, this.#key, this.#iv, this.#encrypts, input);

    const mayEndInPadding = !rest && this.#pads && !this.#encrypts && length > 0;
    const ready = length - (mayEndInPadding ? blockSize : rest);
    if (ready && this.#iv.length) this.#iv = part(this.#encrypts ? output : input, ready - blockSize, blockSize);
    this.#held = part(input, ready, length - ready);
    this.#lastBlock = part(output, ready, blockSize);
    return part(output, 0, ready);
  }

  finish() {
    if (!this.#lastBlock) this.transform(NO_BYTES);
    if (this.#pads && this.#encrypts) return this.#lastBlock;
    if (this.#held.length !== (this.#pads ? this.#kind.blockSize : 0)) {
      const message = 'error:1C80006B:Provider routines::wrong final block length';
      throw coded(Error, 'ERR_OSSL_WRONG_FINAL_BLOCK_LENGTH', message);
    }
    return this.#pads ? unpadded(this.#lastBlock) : NO_BYTES;
  }
}

// Quicker than `subarray`, which looks up a species.
const part = (bytes, start, length) => new Uint8Array(bytes.buffer, bytes.byteOffset + start, length);

function unpadded(block) {
  const size = block.at(-1);
  if (size >= 1 && size <= block.length && block.subarray(-size).every((byte) => byte === size))
    return block.subarray(0, -size);
  throw coded(Error, 'ERR_OSSL_BAD_DECRYPT', 'error:1C800064:Provider routines::bad decrypt');
}

let lastNumber = 0;

/** The modes that give a byte for each byte. The host keeps their state, from the first data on. */
class StreamCipher extends Cipher {
  #number = ++lastNumber;
  #kind;
  #key;
  #iv;
  #encrypts;
  #tagLength;
  #associated = NO_BYTES;
  #plainPieces; // only for Poly1305
  #tag;
  #isOpen = false;

  constructor(kind, key, iv, encrypts, tagLength) {
    super();
    this.#kind = kind;
    this.#key = key;
    this.#iv = iv;
    this.#encrypts = encrypts;
    this.#tagLength = tagLength;
    if (kind.name.endsWith('poly1305')) this.#plainPieces = [];
  }

  setAAD(data, options) {
    if (!this.#kind.authenticates || this.#isOpen) return super.setAAD();
    this.#associated = Buffer.concat([this.#associated, toBytes('buffer', data, options?.encoding)]);
    return this;
  }

  setAuthTag(tag, encoding) {
    if (!this.#kind.authenticates || this.#encrypts || this.#tag) return super.setAuthTag();
    const bytes = new Bytes(toBytes('buffer', tag, encoding));
    if (!(this.#tagLength ? [this.#tagLength] : [4, 8, 12, 13, 14, 15, 16]).includes(bytes.length)) {
      throw coded(TypeError, 'ERR_CRYPTO_INVALID_AUTH_TAG', `Invalid authentication tag length: ${bytes.length}`);
    }
    this.#tag = bytes;
    return this;
  }

  getAuthTag() {
    if (!this.#encrypts || !this.#tag?.length) return super.getAuthTag();
    return new Bytes(this.#tag.subarray(0, this.#tagLength));
  }

  transform(bytes) {
    const opening = this.#isOpen ? [] : [this.#kind.name, this.#key, this.#iv, this.#encrypts, this.#associated];
    const result = callHost('crypto.cipherUpdate', this.#number, bytes, ...opening);
    this.#isOpen = true;
    this.#plainPieces?.push(this.#encrypts ? new Uint8Array(bytes) : result);
    return result;
  }

  finish() {
    if (!this.#isOpen) this.transform(NO_BYTES);
    const expected = this.#encrypts ? null : (this.#tag ??= NO_BYTES);
    const plain = this.#plainPieces ? Buffer.concat(this.#plainPieces) : NO_BYTES;
    this.#tag = callHost('crypto.cipherFinish', this.#number, expected, this.#associated, plain);
    return NO_BYTES;
  }
}

const checkedKinds = new Map();

function create(name, givenKey, givenIv, options, encrypts) {
  checkString('cipher', name);
  // Copies, because code may wipe its own once the cipher is made.
  const key = new Uint8Array(secretBytes(givenKey, options?.encoding));
  const iv = givenIv === null ? NO_BYTES : new Uint8Array(toBytes('iv', givenIv));
  const use = `${key.length} ${iv.length} ${name}`;
  let kind = checkedKinds.get(use);
  if (!kind) checkedKinds.set(use, (kind = callHost('crypto.cipherCheck', name.toLowerCase(), key.length, iv.length)));
  return kind.blockSize > 1
    ? new BlockCipher(kind, key, iv, encrypts)
    : new StreamCipher(kind, key, iv, encrypts, options?.authTagLength);
}

export const createCipheriv = (name, key, iv, options) => create(name, key, iv, options, true);
export const createDecipheriv = (name, key, iv, options) => create(name, key, iv, options, false);
export const getCiphers = () => Object.keys(callHost('crypto.ciphers'));
export const getCipherInfo = (name) => callHost('crypto.ciphers')[name.toLowerCase()];
