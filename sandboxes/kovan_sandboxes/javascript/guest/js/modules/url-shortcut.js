// whatwg-url parses a character at a time, which is slow without a JIT. An address that needs no change is split here.
import parser from 'whatwg-url/lib/url-state-machine.js';

// A host of plain lower-case labels that is no IP address or Punycode, and a path without dot segments or escapes of one.
const HOST = /(?:(?!xn--)[a-z\d-]+\.)*(?!xn--)[a-z][a-z\d-]*/.source;
const PATH = /(?:\/(?!\.|%2[eE])[\w\-.~%!$&'()*+,;=:@]*)*/.source;
const REST = /[\w\-.~%!$&()*+,;=:@/?[\]]*/.source;
const TIDY = new RegExp(`^(https?)://(${HOST})(${PATH})(?:\\?(${REST}))?(?:#(${REST}))?$`);

const { basicURLParse } = parser;

parser.basicURLParse = (input, options) => {
  const found = !options?.url && TIDY.exec(input);
  if (!found) return basicURLParse(input, options);
  const [, scheme, host, path, query = null, fragment = null] = found;
  return { scheme, username: '', password: '', host, port: null, path: path.slice(1).split('/'), query, fragment };
};
