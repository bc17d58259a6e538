module.exports = require('./inject-process.js').process;
