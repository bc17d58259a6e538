const { refuse } = require('../platform/node-errors.js');

const path = require('path-browserify');

path.toNamespacedPath = (name) => name;
path.win32 = refuse(
  { sep: '\\', delimiter: ';' },
  'path.win32',
  'basename dirname extname format isAbsolute join normalize parse relative resolve',
);
module.exports = refuse(path, 'path', 'matchesGlob');
