// Shortcuts for a DateTime's text.
import { DateTime } from 'luxon';
import { shortcut } from './shortcuts.js';

const { prototype } = DateTime;
const TWO_DIGITS = Array.from({ length: 100 }, (_, number) => `${number}`.padStart(2, '0'));
const UNCLOSED_QUOTE = /^'[^']*$/;
const TOKEN = /'[^']*'?|([^])\1*/g;

const hasFourDigitYear = ({ invalid, c }) => !invalid && c.year >= 1000 && c.year <= 9999;

// The one small number on which each token's text depends. luxon is asked for the text once for each value.
const KEYS = { __proto__: null };
for (const [tokens, key] of [
  ['y yy yyyy', (moment) => moment.c.year],
  ['M MM MMM MMMM L LL LLL LLLL', (moment) => moment.c.month],
  ['d dd', (moment) => moment.c.day],
  ['c ccc cccc E EEE EEEE', (moment) => moment.weekday],
  ['H HH h hh a', (moment) => moment.c.hour],
  ['m mm', (moment) => moment.c.minute],
  ['s ss', (moment) => moment.c.second],
  ['S SSS', (moment) => moment.c.millisecond],
  ['Z ZZ ZZZ', (moment) => moment.o],
]) {
  for (const token of tokens.split(' ')) KEYS[token] = key;
}

// In Latin digits these need not even be asked for.
const THREE_DIGITS = Array.from({ length: 1000 }, (_, number) => `${number}`.padStart(3, '0'));
const PLAIN_NUMBERS = {
  __proto__: null,
  MM: TWO_DIGITS,
  LL: TWO_DIGITS,
  dd: TWO_DIGITS,
  HH: TWO_DIGITS,
  mm: TWO_DIGITS,
  ss: TWO_DIGITS,
  SSS: THREE_DIGITS,
};

/** A format's pieces, or null if one of them depends on more than a key. */
function piecesOf(format, locale) {
  const pieces = (format.match(TOKEN) ?? []).map((token) => ({
    token,
    key: /^[A-Za-z]/.test(token) ? KEYS[token] : () => 0,
    texts: (locale.fastNumbers && PLAIN_NUMBERS[token]) || (/^[^A-Za-z']/.test(token) ? [token] : {}),
  }));
  return pieces.every(({ key, token }) => key && !UNCLOSED_QUOTE.test(token)) ? pieces : null;
}

const formatsByLocale = new Map();

// Best gain: 59% of "js: 500 items, luxon zones".
const toFormat = shortcut(prototype, 'toFormat', function (format, options) {
  const { loc } = this;
  if (
    options !== undefined ||
    this.invalid ||
    typeof format !== 'string' ||
    loc.intl !== loc.locale ||
    loc.outputCalendar
  )
    return undefined;
  const formats = formatsByLocale.get(loc.intl) ?? formatsByLocale.set(loc.intl, new Map()).get(loc.intl);
  let pieces = formats.get(format);
  if (pieces === undefined) formats.set(format, (pieces = isGregorian(loc) ? piecesOf(format, loc) : null));
  if (!pieces) return undefined;

  let text = '';
  for (let i = 0; i < pieces.length; i++) {
    const { token, key, texts } = pieces[i];
    text += texts[key(this)] ??= toFormat.call(this, token);
  }
  return text;
});

const isGregorian = ({ intl }) =>
  intl === 'en-US' || new Intl.DateTimeFormat(intl).resolvedOptions().calendar === 'gregory';

// Best gain: 18% of "js: 500 items, luxon spans".
shortcut(prototype, 'toISO', function (options) {
  const { c, o } = this;
  const minutes = o < 0 ? -o : o;
  if (options !== undefined || !hasFourDigitYear(this) || minutes % 1 !== 0 || minutes >= 6000) return undefined;
  const isUtc = o === 0 && this._zone.isUniversal;
  const offset = isUtc ? 'Z' : `${o < 0 ? '-' : '+'}${TWO_DIGITS[(minutes / 60) | 0]}:${TWO_DIGITS[minutes % 60]}`;
  const date = `${c.year}-${TWO_DIGITS[c.month]}-${TWO_DIGITS[c.day]}`;
  return `${date}T${TWO_DIGITS[c.hour]}:${TWO_DIGITS[c.minute]}:${TWO_DIGITS[c.second]}.${THREE_DIGITS[c.millisecond]}${offset}`;
});
