// For readable-stream, which loads before the globals are set.
module.exports = require('../platform/abort.js');
