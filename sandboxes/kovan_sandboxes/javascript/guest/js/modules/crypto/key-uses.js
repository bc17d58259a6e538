// Signatures, RSA encryption and key agreement.
import { callHost } from '../../core/host.js';
import { bytesOf } from '../../platform/buffer.js';
import { coded } from '../../platform/node-errors.js';
import { Message, NO_BYTES, output, toBytes } from './data.js';
import { Sink, algorithmNamed } from './hashes.js';
import { createPrivateKey, createPublicKey, materialOf } from './keys.js';

export const constants = {
  RSA_PKCS1_PADDING: 1,
  RSA_NO_PADDING: 3,
  RSA_PKCS1_OAEP_PADDING: 4,
  RSA_X931_PADDING: 5,
  RSA_PKCS1_PSS_PADDING: 6,
  RSA_PSS_SALTLEN_DIGEST: -1,
  RSA_PSS_SALTLEN_MAX_SIGN: -2,
  RSA_PSS_SALTLEN_AUTO: -2,
};

function signatureTerms(algorithm, data, { padding, saltLength, dsaEncoding }) {
  return [
    toBytes('data', data),
    algorithm == null ? null : algorithmNamed(algorithm).name,
    { padding, saltLength, dsaEncoding },
  ];
}

export function sign(algorithm, data, key) {
  if (!key) throw coded(Error, 'ERR_CRYPTO_SIGN_KEY_REQUIRED', 'No key provided to sign');
  return bytesOf(callHost('crypto.sign', materialOf(createPrivateKey(key)), ...signatureTerms(algorithm, data, key)));
}

export function verify(algorithm, data, key, signature) {
  return callHost(
    'crypto.verify',
    materialOf(createPublicKey(key)),
    ...signatureTerms(algorithm, data, key),
    toBytes('signature', signature),
  );
}

export class Sign extends Sink {
  #algorithm;
  #message = new Message();

  constructor(algorithm) {
    super();
    this.#algorithm = algorithmNamed(algorithm).name;
  }

  update(data, encoding) {
    this.#message.add(data, encoding);
    return this;
  }

  sign(key, encoding) {
    return output(sign(this.#algorithm, this.#message.whole, key), encoding);
  }

  verify(key, signature, encoding) {
    return verify(this.#algorithm, this.#message.whole, key, toBytes('signature', signature, encoding));
  }
}

const rsaOperation = (name, createKey, usualPadding) => (key, data) => {
  const material = materialOf(createKey(key));
  const { padding = usualPadding, oaepHash = 'sha1', oaepLabel = NO_BYTES, encoding } = key;
  const scheme = [padding, algorithmNamed(oaepHash).name, toBytes('key.oaepLabel', oaepLabel, encoding)];
  return bytesOf(callHost('crypto.rsa', name, material, toBytes('buffer', data, encoding), ...scheme));
};

export const publicEncrypt = rsaOperation('publicEncrypt', createPublicKey, constants.RSA_PKCS1_OAEP_PADDING);
export const privateDecrypt = rsaOperation('privateDecrypt', createPrivateKey, constants.RSA_PKCS1_OAEP_PADDING);
export const privateEncrypt = rsaOperation('privateEncrypt', createPrivateKey, constants.RSA_PKCS1_PADDING);
export const publicDecrypt = rsaOperation('publicDecrypt', createPublicKey, constants.RSA_PKCS1_PADDING);

export const diffieHellman = ({ privateKey, publicKey }) =>
  bytesOf(callHost('crypto.agree', materialOf(createPrivateKey(privateKey)), materialOf(createPublicKey(publicKey))));
