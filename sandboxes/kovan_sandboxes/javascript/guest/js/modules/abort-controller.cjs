// For readable-stream. The package's browser build only passes on a global that the guest lacks.
module.exports = require('../../node_modules/abort-controller/dist/abort-controller.js');
