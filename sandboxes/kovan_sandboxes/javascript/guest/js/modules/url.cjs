const { URL, URLSearchParams } = require('whatwg-url');
require('./url-shortcut.js');
const legacy = require('../../node_modules/url/url.js');
const punycode = require('punycode/punycode.js');
const querystring = require('./querystring.cjs');
const { coded, refuse } = require('../platform/node-errors.js');

// whatwg-url's error has neither Node's text nor its code.
const invalid = (input) => Object.assign(coded(TypeError, 'ERR_INVALID_URL', 'Invalid URL'), { input: `${input}` });
const NodeUrl = new Proxy(URL, {
  construct(Class, given, target) {
    try {
      return Reflect.construct(Class, given, target);
    } catch (error) {
      throw /^Invalid (base )?URL/.test(error.message) ? invalid(given[0]) : error;
    }
  },
});
URL.prototype.constructor = NodeUrl;

const domainToASCII = (domain) => URL.parse(`http://${domain}`)?.hostname ?? '';

// The package reads and writes queries with `qs`, which nests keys as Node does not.
function parse(text, parsesQuery, slashesDenoteHost) {
  const url = legacy.parse(text, false, slashesDenoteHost);
  if (parsesQuery) url.query = querystring.parse(url.query);
  return url;
}

function format(url, { auth = true, fragment = true, search = true } = {}) {
  if (url instanceof URL) {
    const hidden = {
      ...(!auth && { username: '', password: '' }),
      ...(!fragment && { hash: '' }),
      ...(!search && { search: '' }),
    };
    return Object.assign(new URL(url), hidden).href;
  }
  if (typeof url?.query !== 'object') return legacy.format(url);
  return legacy.format({ ...url, query: null, search: url.search || querystring.stringify(url.query) });
}

module.exports = {
  ...legacy,
  URL: NodeUrl,
  URLSearchParams,
  parse,
  format,
  domainToASCII,
  domainToUnicode: (domain) => punycode.toUnicode(domainToASCII(domain)),
  fileURLToPath: (url) => decodeURIComponent(new URL(url).pathname),
  pathToFileURL: (path) => Object.assign(new URL('file://'), { pathname: path.replace(/[%\\]/g, encodeURIComponent) }),
};

refuse(module.exports, 'url', 'URLPattern urlToHttpOptions');
