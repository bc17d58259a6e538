// Symmetric ciphers. The host transforms whole blocks; padding and encodings are done here.
import { StringDecoder } from 'string_decoder';
import { callHost } from '../../core/host.js';
import { Buffer, Bytes, bytesOf } from '../../platform/buffer.js';
import { encodingNamed } from '../../platform/encodings.js';
import { checkString, coded } from '../../platform/node-errors.js';
import { NO_BYTES, toBytes } from './data.js';
import { secretBytes } from './keys.js';

const invalidState = (operation) =>
  coded(Error, 'ERR_CRYPTO_INVALID_STATE', `Invalid state for operation ${operation}`);
const wrongFinalBlock = () =>
  coded(Error, 'ERR_OSSL_WRONG_FINAL_BLOCK_LENGTH', 'error:1C80006B:Provider routines::wrong final block length');

function unpadded(block) {
  const size = block.at(-1);
  if (size >= 1 && size <= block.length && block.subarray(-size).every((byte) => byte === size))
    return block.subarray(0, -size);
  throw coded(Error, 'ERR_OSSL_BAD_DECRYPT', 'error:1C800064:Provider routines::bad decrypt');
}

let lastNumber = 0;

export class Cipher {
  #number = ++lastNumber;
  #encrypts;
  #blockSize;
  #authenticates;
  #tagLength;
  #pads = true;
  #held = NO_BYTES;
  #associated = NO_BYTES;
  #plainPieces; // only for Poly1305
  #tag;
  #state = 'new';
  #decoder;

  constructor(name, key, iv, options, encrypts) {
    const lowerName = checkString('cipher', name).toLowerCase();
    const secrets = [secretBytes(key, options?.encoding), iv === null ? NO_BYTES : toBytes('iv', iv)];
    [this.#blockSize, this.#authenticates] = callHost(
      'crypto.cipherOpen',
      this.#number,
      lowerName,
      ...secrets,
      encrypts,
    );
    this.#encrypts = encrypts;
    this.#tagLength = options?.authTagLength;
    if (lowerName.endsWith('poly1305')) this.#plainPieces = [];
  }

  setAutoPadding(pads) {
    this.#pads = Boolean(pads);
    return this;
  }

  setAAD(data, options) {
    if (!this.#authenticates || this.#state !== 'new') throw invalidState('setAAD');
    this.#associated = Buffer.concat([this.#associated, toBytes('buffer', data, options?.encoding)]);
    return this;
  }

  setAuthTag(tag, encoding) {
    if (!this.#authenticates || this.#encrypts || this.#tag || this.#state === 'done') throw invalidState('setAuthTag');
    const bytes = new Bytes(toBytes('buffer', tag, encoding));
    if (!(this.#tagLength ? [this.#tagLength] : [4, 8, 12, 13, 14, 15, 16]).includes(bytes.length)) {
      throw coded(TypeError, 'ERR_CRYPTO_INVALID_AUTH_TAG', `Invalid authentication tag length: ${bytes.length}`);
    }
    this.#tag = bytes;
    return this;
  }

  getAuthTag() {
    if (!this.#encrypts || !this.#tag?.length) throw invalidState('getAuthTag');
    return new Bytes(this.#tag.subarray(0, this.#tagLength));
  }

  update(data, inputEncoding, outputEncoding) {
    if (this.#state === 'done') throw new Error('Trying to add data in unsupported state');
    const given = toBytes('data', data, inputEncoding);
    const bytes = this.#held.length ? Buffer.concat([this.#held, given]) : given;
    let held = bytes.length % this.#blockSize;
    // The last block may turn out to be padding.
    if (!held && this.#isPadded && !this.#encrypts) held = Math.min(this.#blockSize, bytes.length);
    this.#held = new Bytes(bytes.subarray(bytes.length - held));
    return this.#output(this.#transform(bytes.subarray(0, bytes.length - held)), outputEncoding, 'write');
  }

  final(outputEncoding) {
    if (this.#state === 'done') throw coded(Error, 'ERR_CRYPTO_INVALID_STATE', 'Invalid state');
    let last = this.#held;
    if (this.#isPadded && this.#encrypts) {
      const size = this.#blockSize - last.length;
      last = Buffer.concat([last, Buffer.alloc(size, size)]);
    }
    if (last.length !== (this.#isPadded ? this.#blockSize : 0)) throw wrongFinalBlock();
    last = this.#transform(last, !this.#authenticates);
    this.#state = 'done';
    if (this.#authenticates) this.#settleTag();
    return this.#output(this.#isPadded && !this.#encrypts ? unpadded(last) : last, outputEncoding, 'end');
  }

  #settleTag() {
    const expected = this.#encrypts ? null : (this.#tag ?? NO_BYTES);
    this.#tag = callHost(
      'crypto.cipherFinish',
      this.#number,
      expected,
      this.#associated,
      Buffer.concat(this.#plainPieces ?? []),
    );
  }

  get #isPadded() {
    return this.#pads && this.#blockSize > 1;
  }

  #transform(bytes, closes = false) {
    const associated = this.#state === 'new' ? this.#associated : NO_BYTES;
    const result = bytesOf(callHost('crypto.cipherUpdate', this.#number, bytes, associated, closes));
    this.#state = 'started';
    this.#plainPieces?.push(new Bytes(this.#encrypts ? bytes : result));
    return result;
  }

  #output(bytes, encoding, step) {
    if (!encoding || encoding === 'buffer') return bytes;
    return (this.#decoder ??= new StringDecoder(encodingNamed(encoding).name))[step](bytes);
  }
}

export const createCipheriv = (name, key, iv, options) => new Cipher(name, key, iv, options, true);
export const createDecipheriv = (name, key, iv, options) => new Cipher(name, key, iv, options, false);
export const getCiphers = () => Object.keys(callHost('crypto.ciphers'));
export const getCipherInfo = (name) => callHost('crypto.ciphers')[name.toLowerCase()];
