const { Buffer } = require('../platform/buffer.js');

/** Unlike decodeURIComponent, it leaves what is malformed as it is. */
const unescape = (text) =>
  text.replace(/(%[\da-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll('%', ''), 'hex').toString());

function parse(text, separator, equals, options) {
  const values = Object.create(null);
  if (typeof text !== 'string') return values;
  const custom = options?.decodeURIComponent;
  const decode = (part) => (custom ? custom(part.replaceAll('+', '%20')) : unescape(part.replaceAll('+', ' ')));
  const most = options?.maxKeys ?? 1000;
  equals ||= '=';
  for (const pair of text.split(separator || '&', most > 0 && most < Infinity ? most : undefined)) {
    if (pair === '') continue;
    const at = pair.includes(equals) ? pair.indexOf(equals) : pair.length;
    const [key, value] = [decode(pair.slice(0, at)), decode(pair.slice(at + equals.length))];
    if (Array.isArray(values[key])) values[key].push(value);
    else values[key] = key in values ? [values[key], value] : value;
  }
  return values;
}

const isShown = (value) => ['string', 'bigint', 'boolean'].includes(typeof value) || Number.isFinite(value);

function stringify(values, separator, equals, options) {
  if (typeof values !== 'object' || values === null) return '';
  const encode = options?.encodeURIComponent ?? encodeURIComponent;
  return Object.entries(values)
    .flatMap(([key, given]) =>
      [given].flat().map((value) => encode(key) + (equals || '=') + encode(isShown(value) ? `${value}` : '')),
    )
    .join(separator || '&');
}

module.exports = {
  parse,
  decode: parse,
  stringify,
  encode: stringify,
  escape: (text) => encodeURIComponent(text),
  unescape,
};
