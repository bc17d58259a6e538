// Node's module `crypto`.
import { bytesOf } from '../../platform/buffer.js';
import { coded, refuse, wrongType } from '../../platform/node-errors.js';
import { Cipher, createCipheriv, createDecipheriv, getCipherInfo, getCiphers } from './ciphers.js';
import { maybeWithCallback, withCallback } from './data.js';
import { Hash, createHash, createHmac, getHashes, hash, hkdfSync, pbkdf2Sync, scryptSync } from './hashes.js';
import * as uses from './key-uses.js';
import {
  KeyObject,
  createPrivateKey,
  createPublicKey,
  createSecretKey,
  generateKeyPairSync,
  generateKeySync,
} from './keys.js';
import { getRandomValues, randomBytes, randomFillSync, randomInt, randomUUID } from './random.js';
import { subtle } from './subtle.js';

function timingSafeEqual(first, second) {
  const [a, b] = [first, second].map((value, index) => {
    const bytes = bytesOf(value);
    if (!bytes)
      throw wrongType(`buf${index + 1}`, 'an instance of ArrayBuffer, Buffer, TypedArray, or DataView', value);
    return bytes;
  });
  if (a.length !== b.length)
    throw coded(RangeError, 'ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH', 'Input buffers must have the same byte length');
  let differences = 0;
  for (let i = 0; i < a.length; i++) differences |= a[i] ^ b[i];
  return differences === 0;
}

function generateKeyPair(...given) {
  const callback = given.pop();
  withCallback(generateKeyPairSync)(...given, (error, pair) => callback(error, pair?.publicKey, pair?.privateKey));
}
generateKeyPair[Symbol.for('nodejs.util.promisify.custom')] = async (type, options) =>
  generateKeyPairSync(type, options);

const { Sign, constants, diffieHellman, privateDecrypt, privateEncrypt, publicDecrypt, publicEncrypt } = uses;

export const crypto = {
  ...{ Hash, Hmac: Hash, createHash, createHmac, getHashes, hash, timingSafeEqual },
  ...{
    hkdfSync,
    pbkdf2Sync,
    scryptSync,
    hkdf: withCallback(hkdfSync),
    pbkdf2: withCallback(pbkdf2Sync),
    scrypt: withCallback(scryptSync),
  },
  ...{ Cipheriv: Cipher, Decipheriv: Cipher, createCipheriv, createDecipheriv, getCipherInfo, getCiphers },
  ...{
    KeyObject,
    createPrivateKey,
    createPublicKey,
    createSecretKey,
    generateKeyPair,
    generateKeyPairSync,
    generateKeySync,
  },
  ...{ Sign, Verify: Sign, constants, diffieHellman, privateDecrypt, privateEncrypt, publicDecrypt, publicEncrypt },
  ...{ getRandomValues, randomFillSync, randomUUID, subtle, webcrypto: { getRandomValues, randomUUID, subtle } },
  createSign: (algorithm) => new Sign(algorithm),
  createVerify: (algorithm) => new Sign(algorithm),
  generateKey: withCallback(generateKeySync),
  getFips: () => 0,
  randomBytes: maybeWithCallback(randomBytes),
  randomFill: withCallback(randomFillSync),
  randomInt: maybeWithCallback(randomInt),
  sign: maybeWithCallback(uses.sign),
  verify: maybeWithCallback(uses.verify),
};

refuse(
  crypto,
  'crypto',
  'Certificate DiffieHellman DiffieHellmanGroup ECDH X509Certificate argon2 argon2Sync checkPrime checkPrimeSync',
);
refuse(
  crypto,
  'crypto',
  'createDiffieHellman createDiffieHellmanGroup createECDH decapsulate encapsulate generatePrime generatePrimeSync',
);
refuse(crypto, 'crypto', 'getCurves getDiffieHellman randomUUIDv7 secureHeapUsed setEngine setFips');
