const { Transform } = require('./stream.cjs');
const { callHost } = require('../core/host.js');
const { Buffer, bytesOf } = require('../platform/buffer.js');
const { checkInteger, refuse } = require('../platform/node-errors.js');
const { NO_BYTES, toBytes, withCallback } = require('./crypto/data.js');

const constants = {
  ...{ Z_NO_FLUSH: 0, Z_PARTIAL_FLUSH: 1, Z_SYNC_FLUSH: 2, Z_FULL_FLUSH: 3, Z_FINISH: 4, Z_BLOCK: 5 },
  ...{ Z_NO_COMPRESSION: 0, Z_BEST_SPEED: 1, Z_BEST_COMPRESSION: 9, Z_DEFAULT_COMPRESSION: -1 },
  ...{ Z_DEFAULT_STRATEGY: 0, Z_FILTERED: 1, Z_HUFFMAN_ONLY: 2, Z_RLE: 3, Z_FIXED: 4 },
  ...{
    Z_MIN_WINDOWBITS: 8,
    Z_MAX_WINDOWBITS: 15,
    Z_DEFAULT_WINDOWBITS: 15,
    Z_DEFAULT_MEMLEVEL: 8,
    Z_DEFAULT_CHUNK: 16384,
  },
};

// zlib takes the wrapper's kind as part of the window's size.
const [ZLIB, GZIP, RAW, EITHER] = [(bits) => bits, (bits) => bits + 16, (bits) => -bits, (bits) => bits + 32];

const compressor = (wrapped) => (data, options) => {
  const { level = -1, windowBits = 15, memLevel = 8, strategy = 0, dictionary = NO_BYTES } = options ?? {};
  const settings = [
    checkInteger('options.level', level, -1, 9),
    wrapped(Math.max(9, checkInteger('options.windowBits', windowBits, 8, 15))),
    checkInteger('options.memLevel', memLevel, 1, 9),
    checkInteger('options.strategy', strategy, 0, 4),
  ];
  return bytesOf(
    callHost('zlib.compress', toBytes('buffer', data), ...settings, toBytes('options.dictionary', dictionary)),
  );
};

const decompressor = (wrapped) => (data, options) => {
  const { dictionary = NO_BYTES, maxOutputLength = null, finishFlush = constants.Z_FINISH } = options ?? {};
  const settings = [
    wrapped(15),
    toBytes('options.dictionary', dictionary),
    maxOutputLength,
    finishFlush !== constants.Z_FINISH,
  ];
  return bytesOf(callHost('zlib.decompress', toBytes('buffer', data), ...settings));
};

/** A stream that gives all its output when its input ends. */
function streamOf(work, options) {
  const pieces = [];
  return new Transform({
    transform(piece, _encoding, done) {
      pieces.push(piece);
      done();
    },
    flush: (done) => withCallback(work)(Buffer.concat(pieces), options, done),
  });
}

const OPERATIONS = {
  deflate: compressor(ZLIB),
  deflateRaw: compressor(RAW),
  gzip: compressor(GZIP),
  inflate: decompressor(ZLIB),
  inflateRaw: decompressor(RAW),
  gunzip: decompressor(GZIP),
  unzip: decompressor(EITHER),
};

for (const [name, work] of Object.entries(OPERATIONS)) {
  exports[`${name}Sync`] = work;
  exports[name] = withCallback(work);
  exports[`create${name[0].toUpperCase()}${name.slice(1)}`] = (options) => streamOf(work, options);
}

Object.assign(exports, constants, {
  constants,
  crc32: (data, start = 0) => callHost('zlib.crc32', toBytes('data', data), start),
});
refuse(
  exports,
  'zlib',
  'brotliCompress brotliCompressSync brotliDecompress brotliDecompressSync createBrotliCompress createBrotliDecompress',
);
refuse(
  exports,
  'zlib',
  'zstdCompress zstdCompressSync zstdDecompress zstdDecompressSync createZstdCompress createZstdDecompress',
);
refuse(exports, 'zlib', 'Deflate DeflateRaw Gunzip Gzip Inflate InflateRaw Unzip');
refuse(exports, 'zlib', 'BrotliCompress BrotliDecompress ZstdCompress ZstdDecompress');
