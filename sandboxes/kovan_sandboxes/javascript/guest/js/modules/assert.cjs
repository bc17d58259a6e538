require('./util.cjs'); // the two need each other, and this one must load first
module.exports = require('../../node_modules/assert/build/assert.js');
