// Hashes, HMACs and key derivation.
import { callHost } from '../../core/host.js';
import { native } from '../../core/native.js';
import { Buffer, Bytes, bytesOf } from '../../platform/buffer.js';
import { checkInteger, checkString, coded } from '../../platform/node-errors.js';
import { Message, NO_BYTES, output, toBytes } from './data.js';
import { secretBytes } from './keys.js';

const IN_GUEST = ['md5', 'sha1', 'sha224', 'sha256', 'sha384', 'sha512']; // in the order of c/hashes.zig
const IN_HOST =
  'blake2b512 blake2s256 ripemd160 sha3-224 sha3-256 sha3-384 sha3-512 sha512-224 sha512-256 shake128 shake256 sm3';
const USUAL_LENGTHS = { __proto__: null, shake128: 16, shake256: 32 };

const ALGORITHMS = new Map(
  [...IN_GUEST, ...IN_HOST.split(' ')].map((name) => [name, { name, number: IN_GUEST.indexOf(name) }]),
);

export const getHashes = () => [...ALGORITHMS.keys(), ...IN_GUEST.map((name) => `RSA-${name.toUpperCase()}`)].sort();

/** By any of OpenSSL's spellings, such as SHA-256, RSA-SHA256 and sha256WithRSAEncryption. */
function findAlgorithm(name) {
  if (ALGORITHMS.has(checkString('algorithm', name))) return ALGORITHMS.get(name);
  const plain = name
    .toLowerCase()
    .replace(/^rsa-|withrsa(encryption)?$/, '')
    .replace(/^sha2?-/, 'sha')
    .replace('/', '-');
  return ALGORITHMS.get(plain.replace(/^(rmd160|ripemd(-160)?)$/, 'ripemd160'));
}

export function algorithmNamed(name) {
  const found = findAlgorithm(name);
  if (!found) throw coded(TypeError, 'ERR_CRYPTO_INVALID_DIGEST', `Invalid digest: ${name}`);
  return found;
}

function digest({ name, number }, data, key, encoding, length = USUAL_LENGTHS[name]) {
  if (number < 0)
    return output(
      callHost(
        'crypto.digest',
        name,
        toBytes('data', data),
        key === undefined ? null : toBytes('key', key),
        length ?? null,
      ),
      encoding,
    );
  if (encoding === 'hex') return native.digest(number, data, key, true);
  const bytes = new Bytes(native.digest(number, data, key, false));
  return encoding ? output(bytes, encoding) : bytes;
}

const finalized = () => coded(Error, 'ERR_CRYPTO_HASH_FINALIZED', 'Digest already called');

/** Of a stream's methods, those with which code feeds a hash or a signature. */
export class Sink {
  write(data, encoding) {
    this.update(data, encoding);
    return true;
  }

  end(data, encoding) {
    if (data != null) this.update(data, encoding);
    return this;
  }
}

export class Hash extends Sink {
  #algorithm;
  #key;
  #length;
  #message = new Message();
  #encoding;

  constructor(algorithm, key, length) {
    super();
    this.#algorithm = algorithm;
    this.#key = key;
    this.#length = length;
  }

  update(data, encoding) {
    if (!this.#message) throw finalized();
    this.#message.add(data, encoding);
    return this;
  }

  digest(encoding) {
    const message = this.#message;
    if (!message && this.#key === undefined) throw finalized();
    this.#message = undefined;
    return message
      ? digest(this.#algorithm, message.whole, this.#key, encoding, this.#length)
      : output(NO_BYTES, encoding);
  }

  copy() {
    if (!this.#message) throw finalized();
    return new Hash(this.#algorithm, this.#key, this.#length).update(this.#message.whole);
  }

  setEncoding(encoding) {
    this.#encoding = encoding;
    return this;
  }

  read() {
    return this.#message ? this.digest(this.#encoding) : null;
  }
}

export function createHash(name, options) {
  const algorithm = findAlgorithm(name);
  if (!algorithm) throw new Error('Digest method not supported');
  return new Hash(algorithm, undefined, algorithm.name in USUAL_LENGTHS ? options?.outputLength : undefined);
}

export function createHmac(name, key, options) {
  const isPlainText = typeof key === 'string' && !options?.encoding;
  return new Hash(algorithmNamed(name), isPlainText ? key : new Bytes(secretBytes(key, options?.encoding)));
}

export const hash = (name, data, encoding = 'hex') =>
  createHash(name)
    .update(data)
    .digest(encoding?.outputEncoding ?? encoding);

const checkLength = (length) => checkInteger('keylen', length, 0, 2 ** 31 - 1);

export function pbkdf2Sync(password, salt, rounds, length, name) {
  const algorithm = algorithmNamed(checkString('digest', name)).name;
  const inputs = [
    toBytes('password', password),
    toBytes('salt', salt),
    checkInteger('iterations', rounds, 1, 2 ** 31 - 1),
  ];
  return checkLength(length) ? bytesOf(callHost('crypto.pbkdf2', algorithm, ...inputs, length)) : new Bytes(0);
}

export function scryptSync(password, salt, length, options = {}) {
  const costs = [
    options.N || options.cost || 16384,
    options.r || options.blockSize || 8,
    options.p || options.parallelization || 1,
  ];
  const inputs = [toBytes('password', password), toBytes('salt', salt), checkLength(length), ...costs];
  return length ? bytesOf(callHost('crypto.scrypt', ...inputs, options.maxmem || 32 << 20)) : new Bytes(0);
}

// RFC 5869.
export function hkdfSync(name, material, salt, info, length) {
  const algorithm = algorithmNamed(name);
  const key = digest(algorithm, secretBytes(material), toBytes('salt', salt));
  if (checkLength(length) > 255 * key.length)
    throw coded(RangeError, 'ERR_CRYPTO_INVALID_KEYLEN', 'Invalid key length');
  const blocks = [NO_BYTES];
  while ((blocks.length - 1) * key.length < length) {
    blocks.push(
      digest(algorithm, Buffer.concat([blocks.at(-1), toBytes('info', info), Buffer.of(blocks.length)]), key),
    );
  }
  return Buffer.concat(blocks, length).buffer;
}
