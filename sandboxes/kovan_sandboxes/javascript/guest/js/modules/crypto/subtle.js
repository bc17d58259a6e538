// The Web Crypto API's everyday algorithms, on top of the rest of `crypto`.
import { Buffer } from '../../platform/buffer.js';
import { tag } from '../../platform/define.js';
import { refuse, unavailable } from '../../platform/node-errors.js';
import { createCipheriv, createDecipheriv } from './ciphers.js';
import { toBytes } from './data.js';
import { createHash, createHmac, hkdfSync, pbkdf2Sync } from './hashes.js';
import { constants, diffieHellman, privateDecrypt, publicEncrypt, sign, verify } from './key-uses.js';
import { createPrivateKey, createPublicKey, createSecretKey, generateKeyPairSync, webKeys } from './keys.js';
import { randomBytes } from './random.js';

const PAIR_TYPES = {
  'RSASSA-PKCS1-v1_5': 'rsa',
  'RSA-PSS': 'rsa',
  'RSA-OAEP': 'rsa',
  ECDSA: 'ec',
  ECDH: 'ec',
  Ed25519: 'ed25519',
  X25519: 'x25519',
};
const NAMES = [
  ...Object.keys(PAIR_TYPES),
  ...'AES-CBC AES-CTR AES-GCM HKDF HMAC PBKDF2 SHA-1 SHA-256 SHA-384 SHA-512'.split(' '),
];
const PUBLIC_USAGES = ['encrypt', 'verify', 'wrapKey'];

const memoryOf = (bytes) => new Uint8Array(bytes).buffer;
const bytesIn = (data) => toBytes('data', data);

function normalized(algorithm) {
  const given = typeof algorithm === 'string' ? { name: algorithm } : algorithm;
  const name = NAMES.find((known) => known.toLowerCase() === `${given.name}`.toLowerCase());
  if (!name) throw unavailable(`The algorithm ${given.name}`);
  return { ...given, name, ...(given.hash && { hash: normalized(given.hash) }) };
}

export class CryptoKey {
  constructor(key, algorithm, extractable, usages) {
    if (key.type === 'secret' && /^(AES|HMAC)/.test(algorithm.name)) algorithm.length = 8 * key.symmetricKeySize;
    if (key.asymmetricKeyType === 'rsa') algorithm.modulusLength = key.asymmetricKeyDetails.modulusLength;
    Object.assign(this, { type: key.type, extractable, algorithm, usages });
    webKeys.set(this, key);
  }
}

tag(CryptoKey, 'CryptoKey');

function keyFor(usage, webKey, { name }) {
  if (!webKey.usages.includes(usage) || webKey.algorithm.name !== name) {
    throw new DOMException(`Unable to use this key to ${usage}`, 'InvalidAccessError');
  }
  return webKeys.get(webKey);
}

const secretBits = ({ name, length, hash }) => length ?? (name === 'HMAC' && /384|512/.test(hash.name) ? 1024 : 512);

function signingTerms(usage, algorithm, webKey) {
  const { name, hash, saltLength } = algorithm;
  const padding = name === 'RSA-PSS' ? constants.RSA_PKCS1_PSS_PADDING : undefined;
  return [
    (hash ?? webKey.algorithm.hash)?.name,
    { key: keyFor(usage, webKey, algorithm), padding, saltLength, dsaEncoding: 'ieee-p1363' },
  ];
}

function transform(usage, algorithm, webKey, data) {
  const key = keyFor(usage, webKey, algorithm);
  const encrypts = usage === 'encrypt';
  const { name, iv, counter, additionalData, tagLength = 128, label } = algorithm;
  try {
    if (name === 'RSA-OAEP') {
      return (encrypts ? publicEncrypt : privateDecrypt)(
        { key, oaepHash: webKey.algorithm.hash.name, oaepLabel: label },
        data,
      );
    }
    const tagSize = name === 'AES-GCM' ? tagLength / 8 : 0;
    const create = encrypts ? createCipheriv : createDecipheriv;
    const cipher = create(`aes-${webKey.algorithm.length}-${name.slice(4)}`, key, iv ?? counter, {
      authTagLength: tagSize,
    });
    if (additionalData) cipher.setAAD(additionalData);
    if (tagSize && !encrypts) cipher.setAuthTag(data.subarray(-tagSize));
    const pieces = [cipher.update(encrypts ? data : data.subarray(0, data.length - tagSize)), cipher.final()];
    return Buffer.concat(tagSize && encrypts ? [...pieces, cipher.getAuthTag()] : pieces);
  } catch (cause) {
    throw Object.assign(new DOMException('The operation failed for an operation-specific reason', 'OperationError'), {
      cause,
    });
  }
}

function derive(usage, algorithm, webKey, bits) {
  const key = keyFor(usage, webKey, algorithm);
  const { name, hash, salt, info, iterations } = algorithm;
  if (name === 'PBKDF2') return memoryOf(pbkdf2Sync(key.export(), salt, iterations, bits / 8, hash.name));
  if (name === 'HKDF') return hkdfSync(hash.name, key, salt, info, bits / 8);
  return memoryOf(
    diffieHellman({ privateKey: key, publicKey: algorithm.public }).subarray(0, bits ? bits / 8 : undefined),
  );
}

function readKey(format, data, { name }) {
  if (format === 'pkcs8') return createPrivateKey({ key: data, format: 'der' });
  if (format === 'spki') return createPublicKey({ key: data, format: 'der' });
  if (format === 'jwk' && data.kty === 'oct') return createSecretKey(data.k, 'base64url');
  if (format === 'jwk') return (data.d ? createPrivateKey : createPublicKey)({ key: data, format });
  if (format !== 'raw' || PAIR_TYPES[name] === 'ec') throw unavailable(`Importing a ${name} key as "${format}"`);
  if (!PAIR_TYPES[name]) return createSecretKey(data);
  return createPublicKey({ key: { kty: 'OKP', crv: name, x: Buffer.from(data).toString('base64url') }, format: 'jwk' });
}

export const subtle = {
  digest: async (algorithm, data) => memoryOf(createHash(normalized(algorithm).name).update(bytesIn(data)).digest()),
  encrypt: async (algorithm, key, data) => memoryOf(transform('encrypt', normalized(algorithm), key, bytesIn(data))),
  decrypt: async (algorithm, key, data) => memoryOf(transform('decrypt', normalized(algorithm), key, bytesIn(data))),
  deriveBits: async (algorithm, key, bits) => derive('deriveBits', normalized(algorithm), key, bits),

  async deriveKey(algorithm, key, target, extractable, usages) {
    const secret = derive('deriveKey', normalized(algorithm), key, secretBits(normalized(target)));
    return subtle.importKey('raw', secret, target, extractable, usages);
  },

  async sign(algorithm, webKey, data) {
    const [hash, terms] = signingTerms('sign', normalized(algorithm), webKey);
    return memoryOf(
      webKey.type === 'secret' ? createHmac(hash, terms.key).update(bytesIn(data)).digest() : sign(hash, data, terms),
    );
  },

  async verify(algorithm, webKey, signature, data) {
    const [hash, terms] = signingTerms('verify', normalized(algorithm), webKey);
    if (webKey.type !== 'secret') return verify(hash, data, terms, signature);
    return createHmac(hash, terms.key).update(bytesIn(data)).digest().equals(bytesIn(signature));
  },

  async importKey(format, data, algorithm, extractable, usages) {
    return new CryptoKey(readKey(format, data, normalized(algorithm)), normalized(algorithm), extractable, usages);
  },

  async exportKey(format, webKey) {
    if (!webKey.extractable) throw new DOMException('key is not extractable', 'InvalidAccessError');
    const key = webKeys.get(webKey);
    if (format === 'jwk') return { key_ops: webKey.usages, ext: true, ...key.export({ format }) };
    if (format === 'raw' && key.type !== 'secret') throw unavailable(`Exporting a ${key.type} key as "raw"`);
    return memoryOf(key.export({ format: 'der', type: format }));
  },

  async generateKey(given, extractable, usages) {
    const algorithm = normalized(given);
    const { name, modulusLength, namedCurve } = algorithm;
    if (!PAIR_TYPES[name])
      return subtle.importKey('raw', randomBytes(secretBits(algorithm) / 8), algorithm, extractable, usages);
    const publicExponent = algorithm.publicExponent?.reduce((number, byte) => number * 256 + byte);
    const { publicKey, privateKey } = generateKeyPairSync(PAIR_TYPES[name], {
      modulusLength,
      namedCurve,
      publicExponent,
    });
    return {
      publicKey: new CryptoKey(
        publicKey,
        algorithm,
        true,
        usages.filter((usage) => PUBLIC_USAGES.includes(usage)),
      ),
      privateKey: new CryptoKey(
        privateKey,
        algorithm,
        extractable,
        usages.filter((usage) => !PUBLIC_USAGES.includes(usage)),
      ),
    };
  },
};

refuse(subtle, 'crypto.subtle', 'wrapKey unwrapKey');
