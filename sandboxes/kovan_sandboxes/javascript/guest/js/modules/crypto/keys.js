// KeyObject, and the ways to make one.
import { callHost } from '../../core/host.js';
import { native } from '../../core/native.js';
import { Bytes, bytesOf } from '../../platform/buffer.js';
import { tag } from '../../platform/define.js';
import { checkInteger, checkString, coded, wrongType, wrongValue } from '../../platform/node-errors.js';
import { toBytes } from './data.js';
import { randomBytes } from './random.js';

const STRUCTURES = { public: ['spki', 'pkcs1'], private: ['pkcs8', 'pkcs1', 'sec1'] };
const passphraseOf = ({ passphrase, encoding }) =>
  passphrase == null ? null : toBytes('passphrase', passphrase, encoding);

/** A key's secret bytes, or its DER. */
export let materialOf;
/** The KeyObject behind each CryptoKey. */
export const webKeys = new WeakMap();

export class KeyObject {
  #type;
  #material;

  constructor(type, material) {
    this.#type = type;
    this.#material = material;
  }

  static from(webKey) {
    if (!webKeys.has(webKey)) throw wrongType('key', 'an instance of CryptoKey', webKey);
    return webKeys.get(webKey);
  }

  static {
    materialOf = (key) => key.#material;
  }

  get type() {
    return this.#type;
  }

  get symmetricKeySize() {
    return this.#type === 'secret' ? this.#material.length : undefined;
  }

  get asymmetricKeyType() {
    return this.#type === 'secret' ? undefined : callHost('crypto.keyDescribe', this.#material)[0];
  }

  get asymmetricKeyDetails() {
    if (this.#type === 'secret') return undefined;
    const [, details] = callHost('crypto.keyDescribe', this.#material);
    if (details.publicExponent) details.publicExponent = BigInt(details.publicExponent);
    return details;
  }

  equals(other) {
    return this.#type === other.#type && native.compareBytes(this.#material, other.#material) === 0;
  }

  export(options = {}) {
    const { format, type } = options;
    if (this.#type === 'secret') {
      const bytes = new Bytes(this.#material);
      return format === 'jwk' ? { kty: 'oct', k: bytes.toString('base64url') } : bytes;
    }
    if (format === 'jwk') return callHost('crypto.toJwk', this.#material);
    if (format !== 'pem' && format !== 'der') throw wrongValue('options.format', format);
    if (!STRUCTURES[this.#type].includes(type)) throw wrongValue('options.type', type);
    const bytes = bytesOf(callHost('crypto.keyExport', this.#material, type, format === 'pem', passphraseOf(options)));
    return format === 'pem' ? bytes.toString() : bytes;
  }
}

tag(KeyObject, 'KeyObject');

const asKeyObject = (value) => (value instanceof KeyObject ? value : webKeys.get(value));
const wrongKind = (key, expected) =>
  coded(TypeError, 'ERR_CRYPTO_INVALID_KEY_OBJECT_TYPE', `Invalid key object type ${key.type}, expected ${expected}.`);

export function secretBytes(value, encoding) {
  const key = asKeyObject(value);
  if (key && key.type !== 'secret') throw wrongKind(key, 'secret');
  if (!key && typeof value !== 'string' && !bytesOf(value)) {
    throw wrongType(
      'key',
      'of type string or an instance of ArrayBuffer, Buffer, TypedArray, DataView, KeyObject, or CryptoKey',
      value,
    );
  }
  return key ? materialOf(key) : toBytes('key', value, encoding);
}

/** Takes a key in any of Node's forms: PEM, a KeyObject, or `{key, format, passphrase}`. */
function asymmetricKey(given, type) {
  const options = typeof given === 'object' && given?.key !== undefined ? given : { key: given };
  const isPrivate = type === 'private';
  const key = asKeyObject(options.key);
  if (key?.type === type) return key;
  if (key && key.type !== 'private') throw wrongKind(key, 'private');
  if (key) return new KeyObject(type, callHost('crypto.keyImport', materialOf(key), false, null, false));
  if (options.format === 'jwk') return new KeyObject(type, callHost('crypto.fromJwk', options.key, isPrivate));
  const data = toBytes('key', options.key, options.encoding);
  return new KeyObject(
    type,
    callHost('crypto.keyImport', data, options.format !== 'der', passphraseOf(options), isPrivate),
  );
}

export const createPrivateKey = (given) => asymmetricKey(given, 'private');
export const createPublicKey = (given) => asymmetricKey(given, 'public');
export const createSecretKey = (key, encoding) => new KeyObject('secret', new Bytes(toBytes('key', key, encoding)));

export function generateKeySync(type, { length }) {
  if (type !== 'hmac' && type !== 'aes') throw wrongValue('type', type, 'must be a supported key type');
  if (type === 'aes' && ![128, 192, 256].includes(length))
    throw wrongValue('options.length', length, 'must be one of: 128, 192, 256');
  return new KeyObject('secret', randomBytes(checkInteger('options.length', length, 8) >> 3));
}

export function generateKeyPairSync(type, options = {}) {
  const {
    modulusLength = null,
    publicExponent = 65537,
    namedCurve = null,
    publicKeyEncoding,
    privateKeyEncoding,
  } = options;
  const der = callHost('crypto.keyGenerate', checkString('type', type), modulusLength, publicExponent, namedCurve);
  const privateKey = new KeyObject('private', der);
  const publicKey = createPublicKey(privateKey);
  return {
    publicKey: publicKeyEncoding ? publicKey.export(publicKeyEncoding) : publicKey,
    privateKey: privateKeyEncoding ? privateKey.export(privateKeyEncoding) : privateKey,
  };
}
