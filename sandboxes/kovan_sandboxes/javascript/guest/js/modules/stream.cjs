const { refuse } = require('../platform/node-errors.js');

// The package itself is `Readable`, where Node's module is `Stream`.
module.exports = refuse(require('readable-stream').Stream, 'stream', 'duplexPair');
for (const name of ['Duplex', 'Readable', 'Writable']) refuse(module.exports[name], `stream.${name}`, 'fromWeb toWeb');
