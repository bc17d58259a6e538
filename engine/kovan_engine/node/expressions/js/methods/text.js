import { DateTime } from 'luxon';
import { titleCase } from 'title-case';
import { transliterate } from 'transliteration';

import { createHash } from 'guest/modules/crypto/hashes.js';
import { Buffer } from 'guest/platform/buffer.js';
import { fail } from '../errors.js';
import { ADDRESS_METHODS } from './addresses.js';
import { removeMarkdown } from './markdown.js';
import { FROM_NUMBER } from './numbers.js';

// The abbreviations come first, because some begin with a letter that is a currency sign on its own.
const CURRENCY_NAMES =
  'Lek Br Bs KM Rb Rp RM MT Ft Gs CHF kn kr lei Kč zł лв ден Дин\\. [BS]/\\. (?:BZ|RD|NT|TT|[JCZ])\\$';
const CURRENCY = new RegExp(`${CURRENCY_NAMES.replaceAll(' ', '|')}|[$¢£¥ƒ؋฿៛₡₦₨₩₪₫€₭₮₱₴₹₺₼₽﷼LPQRS]`, 'g');
const HASHES = ['md5', 'sha1', 'sha224', 'sha256', 'sha384', 'sha512', 'sha3'];
const UTF8_SEQUENCE = /(?:[\xc0-\xdf]|[\xe0-\xef][\x80-\xbf]|[\xf0-\xf7][\x80-\xbf]{2})[\x80-\xbf]/g;
const DATE_READERS = ['fromISO', 'fromHTTP', 'fromRFC2822', 'fromSQL'];

const base64Encode = (text) => Buffer.from(text).toString('base64');

function numberIn(text, read, kind) {
  const number = read(text.replace(CURRENCY, ''));
  return Number.isNaN(number) ? fail(`cannot convert to ${kind}`) : number;
}

const toInt = (text, radix) => numberIn(text, (digits) => parseInt(digits, radix), 'integer');

function toFloat(text) {
  if (text.includes(',')) fail('cannot convert to float, expected . as decimal separator');
  return numberIn(text, parseFloat, 'float');
}

function readDateTime(text, format) {
  if (format) return format in FROM_NUMBER ? FROM_NUMBER[format](Number(text)) : DateTime.fromFormat(text, format);
  for (const reader of DATE_READERS) {
    const moment = DateTime[reader](text.trim(), { setZone: true });
    if (moment.isValid) return moment;
  }
  const time = Date.parse(text.trim());
  if (Number.isNaN(time)) throw new RangeError('not a date');
  return DateTime.fromMillis(time);
}

export const TEXT_METHODS = {
  __proto__: null,
  ...ADDRESS_METHODS,
  base64Encode,
  isEmpty: (text) => text === '',
  isNotEmpty: (text) => text !== '',
  isNumeric: (text) => !text.includes(' ') && !Number.isNaN(Number(text)) && !Number.isNaN(parseFloat(text)),
  length: (text) => text.length,
  removeMarkdown,
  removeTags: (text) => text.replace(/<[^>]*(?:>|$)/g, ''),
  replaceSpecialChars: (text) => transliterate(text, { unknown: '?' }),
  toBoolean: (text) => !['', '0', 'false', 'no'].includes(text.toLowerCase()),
  toDecimalNumber: toFloat,
  toFloat,
  toInt,
  toJsonString: (text) => JSON.stringify(text),
  toNumber: (text) => numberIn(text, Number, 'number'),
  toSentenceCase: (text) =>
    text.replace(/(\p{L})([^!?.]*)/gu, (all, first, rest) => first.toUpperCase() + rest.toLowerCase()),
  toTitleCase: (text) => titleCase(text),
  toWholeNumber: toInt,
  urlDecode: (text, isWholeUrl) => (isWholeUrl ? decodeURI(text) : decodeURIComponent(text)),
  urlEncode: (text, isWholeUrl) => (isWholeUrl ? encodeURI(text) : encodeURIComponent(text)),

  base64Decode(text) {
    const digits = text.replace(/[^\w+/-]/g, '');
    if (digits.length % 4 === 1) throw new TypeError('malformed base64');
    const bytes = Buffer.from(digits, 'base64');
    const decoded = bytes.toString();
    if (!decoded.includes('\ufffd')) return decoded;
    // Bytes that are not UTF-8 are read as Latin-1.
    return bytes.toString('latin1').replace(UTF8_SEQUENCE, (sequence) => Buffer.from(sequence, 'latin1').toString());
  },

  hash(text, name) {
    const algorithm = name?.toLowerCase() ?? 'md5';
    if (algorithm === 'base64') return base64Encode(text);
    if (!HASHES.includes(algorithm))
      fail(`Unknown algorithm ${algorithm}. Available algorithms are: ${HASHES}, and Base64.`);
    return createHash(algorithm === 'sha3' ? 'sha3-512' : algorithm)
      .update(text)
      .digest('hex');
  },

  parseJson(text) {
    try {
      return JSON.parse(text);
    } catch {
      return fail(text.includes("'") ? "Parsing failed. Check you're using double quotes" : 'Parsing failed');
    }
  },

  quote(text, mark = '"') {
    return `${mark}${text.replaceAll('\\', '\\\\').replace(new RegExp(`\\${mark}`, 'g'), `\\${mark}`)}${mark}`;
  },

  toDate(text) {
    const date = new Date(text);
    if (Number.isNaN(+date)) fail('cannot convert to date');
    if (!text.includes(':')) date.setHours(0, 0, 0);
    return date;
  },

  toDateTime(text, format) {
    try {
      return readDateTime(text, format);
    } catch {
      return fail('cannot convert to Luxon DateTime');
    }
  },

  toSnakeCase(text) {
    const joined = text.toLowerCase().replace(/[ -]/g, '_');
    return joined.replace(/[!-/:-@[-^`{-~\u2000-\u206f\u2e00-\u2e7f]/g, '');
  },
};
