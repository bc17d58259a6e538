const encodings = ['utf8', 'UTF-16LE', 'latin1', 'ascii', 'hex', 'base64', 'base64url'];
const hex = bytes => Buffer.from(bytes).toString('hex');
const edges = [0, 0x41, 0x7f, 0x80, 0x8f, 0x90, 0xa0, 0xbf, 0xc0, 0xc2, 0xd8, 0xdc, 0xe0, 0xe2, 0xed, 0xef, 0xbb, 0xf0, 0xf4, 0xf5, 0xff];
for (let round = 0; round < 60; round++) {
  const bytes = Buffer.from(Array.from({ length: random(12) }, () => pick(edges)));
  probe(`writing ${hex(bytes)}`, () => encodings.map(encoding => bytes.toString(encoding)));
  probe(`decoding ${hex(bytes)}`, () => ['utf-8', 'utf-16le', 'utf-16be', 'latin1', 'windows-1251', 'iso-8859-9'].map(label => {
    const decoder = new TextDecoder(label);
    return [decoder.decode(bytes), [...bytes].map(byte => decoder.decode(Uint8Array.of(byte), { stream: true })).join('') + decoder.decode()];
  }));
  const text = Array.from({ length: random(10) }, () => pick([...'aGk09fF+/-_== \né€😀Ł', '\ud83d', '\ude00'])).join('');
  probe(`reading ${JSON.stringify(text)}`, () => encodings.map(encoding => {
    const small = Buffer.alloc(5);
    return [hex(Buffer.from(text, encoding)), Buffer.byteLength(text, encoding), small.write(text, encoding), hex(small)].join();
  }));
}
const sample = Buffer.from('80ff017fc0de12345678', 'hex');
for (const name of Object.keys(Buffer.prototype).filter(name => /^read/.test(name)).sort()) {
  const write = name.replace('read', 'write'), big = name.includes('Big');
  probe(name, () => [sample[name](0, 3), sample[name](1, 6)]);
  probe(`${name} past the end`, () => sample[name](10, 2));
  for (const value of [1.9, -1, 2 ** 47, 2 ** 64]) {
    probe(`${write} ${value}`, () => {
      const target = Buffer.alloc(9);
      return [target[write](big ? BigInt(Math.trunc(value)) : value, 1, 5), hex(target)];
    });
  }
}
const abc = () => Buffer.from('abcabcé');
probe(() => [[257, -1, '3', 1.9, 'x'], new Uint16Array([258]), new String('é'), { length: 2, 0: 7 }, { type: 'Buffer', data: [1] }, new Uint16Array([258]).buffer, new DataView(new ArrayBuffer(2))].map(hex));
for (const value of [undefined, null, 5, {}, true, new Date(0)]) probe(`from ${value}`, () => Buffer.from(value));
probe(() => Buffer.from('x', 'utf-9'));
probe(() => abc().toString('utf-9'));
probe(() => abc().toString(null));
probe(() => Buffer.from(new ArrayBuffer(4), 5));
probe(() => Buffer.from(new ArrayBuffer(4), 1, 4));
probe(() => Buffer.alloc(-1));
probe(() => Buffer.alloc('5'));
probe(() => Buffer.alloc(2, 'zz', 'hex'));
probe(() => Buffer.concat([abc(), 'x']));
probe(() => Buffer.byteLength(5));
probe(() => abc().equals('abc'));
probe(() => abc().write('x', 99));
probe(() => abc().write(5));
probe(() => abc().readUInt8(1.5));
probe(() => Buffer.alloc(1).readUInt32BE());
probe(() => Buffer.from('abc').swap16());
probe(() => [Buffer.alloc(5, 'é'), Buffer.alloc(3, 257), Buffer.alloc(4, 'YQ==', 'base64'), Buffer.alloc(2.9), abc().fill('xy', 1, 6), abc().fill(Buffer.of(1, 2), 3), abc().fill(''), new Buffer('a'), Buffer(2)].map(hex));
probe(() => [Buffer.concat([abc(), Uint8Array.of(1)], 3), Buffer.concat([abc()], 10), Buffer.concat([]), abc().swap16(), abc().swap32(), abc().swap64(), abc().reverse(), Buffer.copyBytesFrom(new Uint16Array([1, 2]), 1)].map(hex));
probe(() => [[-1, 2], [2], [3, 1], ['1', 99], [NaN, -1], [1.9, 3.9], [undefined, 2], [0, null]].map(range => [abc().toString('latin1', ...range), hex(abc().slice(...range))]));
probe(() => [['bc'], ['bc', 2], ['bc', -5], ['bc', -99], ['bc', 99], [''], ['', 99], [98], [98 + 256], ['é'], ['6263', 'hex'], [Buffer.from('ca')], ['z'], ['a', null], ['\u6362', 0, 'utf16le']]
  .map(given => [abc().indexOf(...given), abc().lastIndexOf(...given), abc().includes(...given)].join()));
probe(() => [[], [2], [1, 2], [1, 2, 4], [9], [0, 8], [0, 3, 1]].map(given => { const target = Buffer.alloc(4); return [abc().copy(target, ...given), hex(target)].join(); }));
probe(() => [abc().compare(abc(), 0, 3, 3, 6), abc().compare(Buffer.from('b')), [Buffer.from('b'), abc(), Buffer.alloc(0)].sort(Buffer.compare).map(String)]);
probe(() => [abc().map(byte => byte + 1), abc().filter(byte => byte > 98), abc().subarray(1)].map(Buffer.isBuffer));
probe(() => [abc() instanceof Uint8Array, abc().constructor.name, `${abc()}`, abc() + '', abc().toJSON(), Object.keys(abc()).length, Object.prototype.toString.call(abc()), Buffer.isEncoding('Hex'), Buffer.isEncoding('')]);
for (const text of ['aGk', 'aGk=', ' aG k= ', 'a', 'aGk==', 'a*Gk', 'aG-_', 'é', undefined]) probe(`atob ${text}`, () => atob(text));
probe(() => [btoa('ÿ'), btoa(12), btoa(null)]);
probe(() => btoa('€'));
probe(() => [0, 1, 2, 3, 6, 7, 9].map(size => new TextEncoder().encodeInto('aé😀b', new Uint8Array(size))));
probe(() => [[...new TextEncoder().encode()], [...new TextEncoder().encode('\ud83d')], new TextEncoder().encode('a').constructor.name]);
probe(() => ['Latin1', 'ascii', 'utf-16', 'sjis', 'gb2312', 'koi8-r', 'unicode-1-1-utf-8'].map(label => new TextDecoder(label).encoding));
probe(() => Object.entries({ shift_jis: '93fa967b8740', gbk: 'd6d0cec4', 'euc-kr': 'c7d1b1db', big5: 'a4a4a4e5', 'euc-jp': 'c6fccbdc', macintosh: '8a', 'windows-1250': '9a81' }).map(([label, bytes]) => new TextDecoder(label).decode(Buffer.from(bytes, 'hex'))));
probe(() => new TextDecoder('utf-9'));
probe(() => new TextDecoder().decode('text'));
probe(() => new TextDecoder('utf-8', { fatal: true }).decode(Uint8Array.of(0xff)));
probe(() => [new TextDecoder('utf-8', { ignoreBOM: true }).decode(Buffer.from('\ufeffa')).length, new TextDecoder().decode(), new TextDecoder().decode(Uint8Array.of(97).buffer)]);
probe('text streams', async () => {
  const encoder = new TextEncoderStream(), writer = encoder.writable.getWriter(), read = [];
  for (const piece of ['a\ud83d', '\ude00b']) writer.write(piece);
  writer.close();
  for await (const piece of encoder.readable.pipeThrough(new TextDecoderStream())) read.push(piece);
  return read;
});
probe('FormData', () => {
  const form = new FormData();
  for (const [name, value] of [['a', 1], ['b', {}], ['a', null], ['c', 'x'], ['c', 'y']]) form.append(name, value);
  form.set('a', true);
  form.delete('b');
  return [[...form], [...form.keys()], form.getAll('c'), form.get('z'), form.has('a'), `${form}`, form];
});
probe('structuredClone', () => {
  const value = { date: new Date(5), map: new Map([[1, new Set([2])]]), pattern: /a/gi, bytes: Buffer.alloc(2), error: new RangeError('x', { cause: 1 }), holes: [, 1], big: 1n, made: new (class { a = 1 })() };
  value.self = value;
  const copy = structuredClone(value);
  return [copy.self === copy, copy.date, [...copy.map.get(1)], `${copy.pattern} ${copy.error}`, copy.error.cause, copy.bytes.constructor.name, 0 in copy.holes, copy.big, copy.made.constructor.name];
});
probe(() => structuredClone({ work: () => 1 }));
