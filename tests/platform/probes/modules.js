const [assert, EventEmitter, moment, path, querystring, stream, url, util, zlib] = 'assert node:events moment path querystring stream url node:util zlib'.split(' ').map(name => require(name));
moment.suppressDeprecationWarnings = true;
const cycle = { list: [1, [2, [3, [4]]]], text: 'it\'s', when: new Date(0), map: new Map([['a', new Set([1])]]), bytes: Buffer.from('a'), made: new (class Point { x = -0 })(), big: 1n, work() {}, bare: Object.create(null) };
cycle.self = cycle;
probe(() => [util.inspect(cycle), util.inspect(cycle, { depth: 0 }), util.inspect(Array.from({ length: 120 }, (_, index) => index)), util.inspect([/a/g, Symbol('s'), new Uint8Array(2), Object(1)])]);
probe(() => util.format('%s %d %i %f %j %o %O %% %s', 'a', '4.5', 4.5, '1e3', { a: 1 }, 'x', { b: [] }));
probe(() => [[{ a: [1] }, { a: [1] }], [{ a: 1 }, { a: '1' }], [new Map([[1, {}]]), new Map([[1, {}]])], [NaN, NaN], [0, -0], [new Date(1), new Date(2)], [[], {}], [Buffer.of(1), Buffer.of(1)]].map(pair => util.isDeepStrictEqual(...pair)));
probe(() => [new Date(), /a/, Promise.resolve(), async () => {}, new TypeError(), new Map(), Buffer.of(), new DataView(new ArrayBuffer(1)), Object(''), (function* () {})(), new Map().keys(), 5]
  .map(value => Object.keys(util.types).filter(name => name !== 'isEventTarget' && util.types[name](value)).sort().join()));
probe(async () => [await util.promisify(setTimeout)(1, 'late'), await util.promisify((a, done) => done(null, a + 1))(1), await require('timers/promises').setTimeout(1, 'later')]);
probe(() => [path.join('a', '..', '/b/', 'c.tar.gz'), path.parse('/x/.y.z'), path.extname('a.'), path.basename('/a/b.txt', '.txt'), path.dirname('a'), path.relative('/a/b', '/a/c'), path.resolve('/a', 'b', '../c'), path.normalize('a//./b/'), path.format({ dir: 'd', name: 'n', ext: '.e' }), path.sep]);
probe(() => ['a=1&a=2&a=3&b&c=%zz%C3%A9+x&=v&&d=e=f', '?x[y]=1', '__proto__=1', ''].map(text => querystring.parse(text)));
probe(() => [querystring.stringify({ a: [1, 'é'], b: null, c: {}, 'd e': "'+*", f: NaN, g: [] }), querystring.stringify({ a: 1, b: 2 }, ';', ':'), querystring.parse('a:1;b:2', ';', ':'), querystring.unescape('%ff+%41')]);
const addresses = ['https://example.com', 'https://example.com/a/b.html?x=1&y=2#top', 'HTTP://User:p@ss@EXAMPLE.com:80/a/./b/../c d/%2e%2E/é?q=a b\'&r=é#f `', 'https://bücher.example:8443\\x', 'http://0x7f.1/', 'http://a.b.1/', 'http://[::ffff:1.2.3.4]/',
  'mailto:a@b.c?subject=x', 'file:///C|/x', ' https://a.b/\n?#', 'https://a.b/x/..', 'https://xn--a.b/', 'https://a.b//x?', 'https://a.b?q', 'https://a-.b_/x', 'http://a.0x1', 'https://a.b/.x/%2E/a%zz|^?a[]=%&b=`#`',
  'https://a.b/a,b;c=d/@e:f/?g=/h?i#j/k?', 'http://-a--b.c/', 'example.com', 'http://a b/', 'http://a:99999', ''];
for (const text of addresses) {
  probe(`URL ${text}`, () => {
    const made = new URL(text);
    return [...'href origin protocol username password host hostname port pathname search hash'.split(' ').map(part => made[part]), [...made.searchParams].join('|')];
  });
}
probe(() => { const made = new URL('../x?a=1', 'https://a.b/c/d/e'); made.searchParams.append('b c', 'é&~*'); made.searchParams.sort(); made.port = 443; made.hash = 'h'; made.pathname += '/ y'; return [made, `${made.searchParams}`, made.searchParams.size, URL.canParse('x'), made instanceof url.URL, made.constructor.name]; });
probe(() => [{ a: 1, b: [2, 3] }, [['a', '+']], '?a=%zz+%C3&b', new Map([['k', 'v']])].map(given => `${new URLSearchParams(given)}`));
probe(() => [{ ...url.parse('https://u:p@a.b:1/c?d[e]=1&f=2&f=3#g', true) }, url.format({ protocol: 'https', host: 'a.b', pathname: 'c', query: { d: [1, 2] } }), url.resolve('http://a/b/c', '../d'), url.domainToASCII('bücher.de'), url.domainToUnicode('xn--bcher-kva.de')]);
probe(async () => { const emitter = new EventEmitter(), seen = []; emitter.once('a', value => seen.push(value)).prependListener('a', () => seen.push('first')); const next = EventEmitter.once(emitter, 'a'); return [emitter.emit('a', 1), emitter.emit('b'), seen, await next]; });
probe(() => new EventEmitter().emit('error', new RangeError('unheard')));
const failure = work => { try { work(); } catch (error) { return [error.name, error.code, error.operator, error instanceof assert.AssertionError].join(); } };
probe(() => [() => assert(0), () => assert.equal(1, '1'), () => assert.strictEqual(1, '1'), () => assert.deepEqual({ a: 1 }, { a: '1' }), () => assert.deepStrictEqual({ a: 1 }, { a: '1' }), () => assert.throws(() => {}), () => assert.match('a', /b/), () => require('assert/strict').equal(1, '1')].map(failure));
probe(() => assert.ok(false, 'my words'));
probe(() => assert.strictEqual(1, 2));
const text = 'kovan '.repeat(500);
probe(() => [['gzip', 'gunzip'], ['deflate', 'inflate'], ['deflateRaw', 'inflateRaw'], ['gzip', 'unzip'], ['deflate', 'unzip']].map(([pack, unpack]) => `${zlib[`${unpack}Sync`](zlib[`${pack}Sync`](text, { level: 9 }))}` === text));
probe(async () => [`${zlib.gunzipSync(Buffer.concat([zlib.gzipSync('a'), zlib.gzipSync('b'), Buffer.alloc(3)]))}`, `${await util.promisify(zlib.inflate)(Buffer.from('eJxLTEoGAAJNASc=', 'base64'))}`, zlib.gzipSync('').toString('hex'), zlib.crc32('abc')]);
probe(() => zlib.gunzipSync('not gzip'));
probe(() => zlib.gunzipSync(zlib.gzipSync(text).subarray(0, 20)));
probe(() => zlib.inflateSync(zlib.deflateSync(text), { maxOutputLength: 10 }));
probe('streams', async () => {
  const read = [];
  await require('stream/promises').pipeline(stream.Readable.from(['a', 'é']), zlib.createGzip(), zlib.createGunzip(), new stream.Writable({ write: (piece, _, done) => done(null, read.push(piece)) }));
  return [`${Buffer.concat(read)}`, await stream.Readable.from([1, 2]).map(number => number * 2).toArray()];
});
probe(() => ['utf8', 'utf16le', 'base64', 'hex'].map(encoding => { const decoder = new (require('string_decoder').StringDecoder)(encoding); return [...Buffer.from('a😀é')].map(byte => decoder.write(Buffer.of(byte))).join('|') + decoder.end(); }));
probe(() => [moment.version, moment('2024-01-31').add(1, 'month').format('dddd, MMMM Do YYYY'), moment('5/3/24', 'D/M/YY').locale('fr').format('LLLL'), moment('Mar 5, 2024').isoWeek(), moment.duration(9e6).humanize(), moment('2024-01-01').from('2024-03-01'), moment.locale(), moment.parseZone('2024-03-05T10:00+05:30').utcOffset()]);
