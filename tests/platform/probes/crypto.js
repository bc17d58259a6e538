const crypto = require('crypto');
const { promisify } = require('util');
const bytes = (size, start = 1) => Buffer.from(Array.from({ length: size }, (_, index) => start + 7 * index));
const hex = data => Buffer.from(data).toString('hex');
for (const name of 'md5 sha1 sha224 SHA256 sha-384 RSA-SHA512 sha512-256 sha3-256 sha3-512 ripemd160 blake2b512 blake2s256 sm3 sha256WithRSAEncryption sha999'.split(' ')) {
  probe(`hash ${name}`, () => ['', 'é\ud83d', bytes(55), bytes(64), bytes(1000)].map(data => crypto.createHash(name).update(data).digest('base64')));
  probe(`hmac ${name}`, () => ['', 'k', bytes(200)].map(key => crypto.createHmac(name, key).update('a').update('62', 'hex').update(new Uint16Array(1)).digest('hex')));
}
probe(() => [crypto.createHash('shake256', { outputLength: 5 }).digest('hex'), crypto.hash('sha1', 'a'), crypto.hash('md5', bytes(2), 'buffer'), crypto.createHash('md5').digest('latin1'), crypto.createHash('md5').digest('nope')]);
probe(() => { const data = bytes(3), hash = crypto.createHash('md5').update(data), copy = hash.copy(); data.fill(0); return [hash.update('\ud83d').update('\ude00').digest('hex'), copy.digest('hex')]; });
probe(() => { const hash = crypto.createHash('md5'); hash.setEncoding('hex'); hash.write('a'); hash.end(); return hash.read(); });
probe(() => { const hash = crypto.createHash('md5'); hash.digest(); hash.digest(); });
for (const data of [undefined, 5, {}, null]) probe(`update ${data}`, () => crypto.createHash('md5').update(data));
probe(() => crypto.createHmac('sha256', undefined));
probe(() => crypto.createHash());
probe(() => crypto.timingSafeEqual(bytes(1), bytes(2)));
probe(() => crypto.timingSafeEqual('a', 'a'));
probe(async () => [crypto.pbkdf2Sync('p', 's', 10, 40, 'sha1'), await promisify(crypto.pbkdf2)('p', bytes(0), 1, 3, 'SHA512'), crypto.scryptSync('p', 's', 9, { N: 16, r: 2 }), await promisify(crypto.scrypt)('p', 's', 4),
  crypto.hkdfSync('sha256', 'k', '', 'i', 70), crypto.createHmac('sha1', crypto.createSecretKey('6b', 'hex')).digest()].map(hex));
probe(() => crypto.pbkdf2Sync('p', 's', 1, 1));
probe(() => run(crypto.createCipheriv('aes-128-ecb', bytes(16), null).setAutoPadding(false), bytes(15)));

for (const name of 'aes-128-cbc aes-256-ecb aes-192-ctr aes-256-cfb aes-128-cfb8 aes-128-ofb aes-256-gcm aes256 des-ede3-cbc des-ede3 des-ede-cbc chacha20 chacha20-poly1305'.split(' ')) {
  probe(name, () => {
    const { keyLength, ivLength = 0 } = crypto.getCipherInfo(name), tagged = /gcm|poly/.test(name);
    return [[], ['é'], ['0123456789abcdef'], ['añ', '😀'.repeat(9), 'z']].map(pieces => {
      const [cipher, decipher] = [crypto.createCipheriv, crypto.createDecipheriv].map(create => create(name, bytes(keyLength), ivLength ? bytes(ivLength, 9) : null));
      if (tagged) for (const one of [cipher, decipher]) one.setAAD(bytes(3));
      const sealed = [...pieces.map(piece => cipher.update(piece, 'utf8', 'base64')), cipher.final('base64')];
      if (tagged) decipher.setAuthTag(cipher.getAuthTag());
      return [...sealed, tagged && hex(cipher.getAuthTag()), ...sealed.map(piece => decipher.update(piece, 'base64', 'utf8')), decipher.final('utf8')].join('|');
    });
  });
}
const run = (cipher, data) => hex(Buffer.concat([cipher.update(data), cipher.final()]));
probe(() => crypto.createCipheriv('aes-256-cbc', 'short', bytes(16)));
for (const name of ['aes-128-cbc', 'aes-128-ctr']) probe(`${name} with its key, IV and output wiped`, () => { const [key, iv] = [bytes(16), bytes(16, 3)], cipher = crypto.createCipheriv(name, key, iv); key.fill(0); iv.fill(0); cipher.update(bytes(37)).fill(0); return run(cipher, bytes(20)); });
for (const pads of [true, false]) for (const step of [1, 16, 23, 64]) probe(`CBC in steps of ${step}, padding ${pads}`, () => { const inSteps = (create, data) => { const cipher = create('aes-128-cbc', bytes(16), bytes(16, 5)).setAutoPadding(pads), out = []; for (let at = 0; at < data.length; at += step) out.push(cipher.update(data.subarray(at, at + step))); return [...out, cipher.final()]; }; const sealed = inSteps(crypto.createCipheriv, bytes(48)); return [...sealed, ...inSteps(crypto.createDecipheriv, Buffer.concat(sealed))].map(hex).join(); });
probe(() => hex(crypto.createCipheriv('aes-128-cbc', bytes(16), bytes(16)).final()));
probe(() => crypto.createCipheriv('aes-128-cbc', bytes(16), bytes(12)));
probe(() => run(crypto.createCipheriv('AES-128-ECB', 'sixteen letters!', '').setAutoPadding(false), bytes(16)));
probe(() => run(crypto.createDecipheriv('aes-128-cbc', bytes(16), bytes(16)), bytes(32)));
probe(() => run(crypto.createDecipheriv('aes-128-cbc', bytes(16), bytes(16)), bytes(31)));
probe(() => run(crypto.createDecipheriv('aes-128-gcm', bytes(16), bytes(16)), bytes(3)));
probe(() => run(crypto.createDecipheriv('chacha20-poly1305', bytes(32), bytes(12)).setAuthTag(bytes(16)), bytes(3)));
probe(() => { const cipher = crypto.createCipheriv('aes-128-gcm', bytes(16), bytes(16), { authTagLength: 12 }); return [run(cipher, 'abc'), hex(cipher.getAuthTag())]; });
probe(() => crypto.createCipheriv('aes-128-gcm', bytes(16), bytes(16)).getAuthTag());

// Keys made for these probes alone.
const keys = {
  rsa: {"kty":"RSA","n":"z9j7c7sGXw90suYWTnivAh6qq0A4WjoHqdBBgV38H3ePpSF_C_WE5WVF8yTT9nC7jKSgJMNteb3KWJ1isI2-NeGmHuIE8IaW59l5OxTm0-QvKFGdffK5RIOvHMHhLWYGFzusvPxasvSly_PLd-GQ3dRF8aNAasB4-1la3okHgZ0","e":"AQAB","d":"U8YiO5hDTiddownILeLIrzMLGTEuRXekRRaygGEQUOKQ3D7vBTP1V7yFACZ05Jy1i0-DWK4IPwx3NVZiQ8Utx7HfWowZ3JpXoBNQCLt0MB81iZhppiJyUPyNPmYQ0qHRRq32oY1Rsa12sqAvcjt0pAD0U43YtIf1abYymZeYzSU","p":"7YPBjkWVv0h30syEnh78yrV4P5iJifvAEgXUJXe5BWYjwVBGT_V77LCbGy_4kGrrcLx85JCrM01H00waU38gVw","q":"4AYjkkDiRd1w1zvf5mNm6r8UnqtQJcmMyiRgGZ-dCV-aygCrtKF3gcGmlr5YAmWJqrK6H9dGrE9XCDh_-rOlKw","dp":"Kod4JhiRqtG4GvfiG0ojK8z4vjJ7FkkM6G1AwoDAkZXrexb7sB-d1BD_hQu-72UlyWcG2gqJjUMeRFiRMjhGOw","dq":"iVi6LkzBbXwaVptK5oFC8-E6zxzRApnTS4uJr6wAJ2MKD5bhrtjf4BnN_NWuN6nxAUqaejMODU6HWW7qZ9YECQ","qi":"XY2VzWCv8zeyQv39_zQPw-9WDuSTRih9u6GfPjsz7zT6i6MvkgW2ntTtcEFA2FEvdz22S9LH79dnFBdgywAhbA"},
  ec: {"kty":"EC","x":"-VXJRGd8i8ZYxbcPJpVxlzc5n3rzWDOJ5Dn1ApNdb3M","y":"W8WKaQJwCXmPm3KIqzD7oDmUMJl7T_JJyd0qVUQrIOs","crv":"P-256","d":"UA-4adOdYHhIYrCahBPUgkqmKAD1AQKN4Dwo4WT8pDw"},
  ed25519: {"crv":"Ed25519","d":"s48TbvZHr5OvqUaLfc8b8Nm40kgQZcDNHbS0ytgzMFU","x":"cmm4jpyBve8TpArrcuCzsSAl0-UpeqAASgioMlHBA7o","kty":"OKP"},
};
for (const [type, jwk] of Object.entries(keys)) {
  const secret = () => crypto.createPrivateKey({ key: jwk, format: 'jwk' }), hash = type === 'ed25519' ? null : 'sha256';
  probe(`${type} key`, () => {
    const key = secret(), open = crypto.createPublicKey(key), pem = key.export({ type: 'pkcs8', format: 'pem' });
    const locked = key.export({ type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase: 'word' });
    return [key.type, key.asymmetricKeyType, key.asymmetricKeyDetails, crypto.hash('md5', pem), open.export({ type: 'spki', format: 'pem' }), open.export({ format: 'jwk' }), key.export({ format: 'jwk' }).d === jwk.d,
      crypto.createPublicKey(pem).equals(open), crypto.createPrivateKey({ key: locked, passphrase: 'word' }).equals(key), crypto.createPublicKey({ key: open.export({ type: 'spki', format: 'der' }), type: 'spki', format: 'der' }).type];
  });
  probe(`${type} signatures`, () => [{}, { dsaEncoding: 'ieee-p1363' }, ...(type === 'rsa' ? [{ padding: 6, saltLength: 0 }] : [])].map(options => {
    const key = { key: secret(), ...options }, signature = crypto.sign(hash, bytes(9), key);
    return [type === 'ec' ? options.dsaEncoding && signature.length : hex(signature), crypto.verify(hash, bytes(9), key, signature), crypto.verify(hash, bytes(8), key, signature), crypto.verify(hash, bytes(9), key, bytes(4))];
  }));
}
const rsa = () => crypto.createPrivateKey({ key: keys.rsa, format: 'jwk' }).export({ type: 'pkcs1', format: 'pem' });
probe(() => { const signer = crypto.createSign('SHA1'); signer.write('a'); signer.end(); return signer.sign(rsa(), 'base64'); });
probe(() => [hex(crypto.privateEncrypt(rsa(), bytes(4))), hex(crypto.publicDecrypt(rsa(), crypto.privateEncrypt(rsa(), bytes(4)))), hex(crypto.privateDecrypt(rsa(), crypto.publicEncrypt(rsa(), 'hi')))]);
probe(() => crypto.publicEncrypt(rsa(), bytes(120)));
probe(() => crypto.createSign('sha256').sign(rsa().replaceAll('\n', '\\n')));
probe(() => ['\r\n', ' \n'].map(ending => { try { return crypto.createPrivateKey(`\n${rsa().replaceAll('\n', ending)}`).type; } catch { return 'refused'; } }));
probe(async () => {
  const [a, b] = [crypto.generateKeyPairSync('x25519'), await promisify(crypto.generateKeyPair)('x25519', {})];
  return crypto.diffieHellman({ privateKey: a.privateKey, publicKey: b.publicKey }).equals(crypto.diffieHellman({ privateKey: b.privateKey, publicKey: a.publicKey }));
});
probe(async () => [crypto.randomBytes(0).length, crypto.randomBytes(5000).length, (await promisify(crypto.randomBytes)(3)).length, crypto.randomInt(1), crypto.randomInt(-3, -2), crypto.getRandomValues(new Uint32Array(2)).length, hex(crypto.randomFillSync(Buffer.alloc(4), 2, 0))]);
probe(() => crypto.randomInt(2, 2));
probe(() => crypto.randomBytes('8'));
const { subtle } = crypto.webcrypto;
probe('subtle', async () => {
  const hmac = await subtle.importKey('raw', bytes(9), { name: 'HMAC', hash: 'SHA-256' }, true, ['sign', 'verify']);
  const word = await subtle.importKey('raw', bytes(4), 'PBKDF2', false, ['deriveKey']);
  const aes = await subtle.deriveKey({ name: 'PBKDF2', salt: bytes(2), iterations: 5, hash: 'SHA-1' }, word, { name: 'AES-GCM', length: 256 }, true, ['encrypt', 'decrypt']);
  const gcm = { name: 'AES-GCM', iv: bytes(12), additionalData: bytes(1) }, sealed = await subtle.encrypt(gcm, aes, bytes(5));
  const signer = await subtle.importKey('jwk', keys.rsa, { name: 'RSASSA-PKCS1-v1_5', hash: { name: 'SHA-256' } }, false, ['sign']);
  const pair = await subtle.generateKey({ name: 'ECDSA', namedCurve: 'P-384' }, false, ['sign', 'verify']), ecdsa = { name: 'ECDSA', hash: 'SHA-384' };
  return [...[await subtle.digest('sha-256', bytes(3)), await subtle.sign('HMAC', hmac, bytes(3)), sealed, await subtle.decrypt(gcm, aes, sealed), await subtle.exportKey('raw', aes), await subtle.sign('RSASSA-PKCS1-v1_5', signer, bytes(1))].map(hex),
    await subtle.verify('HMAC', hmac, bytes(32), bytes(3)), await subtle.verify(ecdsa, pair.publicKey, await subtle.sign(ecdsa, pair.privateKey, bytes(1)), bytes(1)), await subtle.decrypt(gcm, aes, bytes(20)).catch(error => error.name)];
});
