// Intl.NumberFormat, Intl.PluralRules, and toLocaleString of numbers and lists.
import { define } from '../define.js';
import { Service, constructorOf, joined, opener, typeError } from './service.js';

const NUMERAL = /^[+-]?(\d+\.?\d*|\.\d+)$/;

/** A number as text for the host, with every digit that it was given. */
export function numeral(value) {
  if (typeof value === 'bigint') return `${value}`;
  if (typeof value === 'string' && NUMERAL.test(value)) return value;
  return Object.is(+value, -0) ? '-0' : `${+value}`;
}

class NumberFormatter extends Service {
  text(value) {
    const { layout } = this.facts;
    if (layout && typeof value === 'number') {
      const size = Math.abs(value);
      // Others are written with an exponent, or are not finite.
      if ((size >= 1e-6 && size < 1e18) || size === 0) {
        const around = value < 0 || 1 / value < 0 ? layout.negative : layout.positive;
        return around[0] + this.#layOut(`${size}`, layout) + around[1];
      }
    }
    return this.recall('text', numeral(value));
  }

  /** As ICU does, this rounds the shortest decimal form of the number, so 1.005 is a half. */
  #layOut(text, { shift, decimal, group, groups }) {
    const { minimumIntegerDigits, minimumFractionDigits: least, maximumFractionDigits: most } = this.facts.resolved;
    const point = text.indexOf('.');
    let digits = point < 0 ? text : text.slice(0, point) + text.slice(point + 1);
    let places = (point < 0 ? 0 : text.length - point - 1) - shift;
    if (places > most) {
      const kept = digits.slice(0, most - places);
      digits = digits[kept.length] < '5' ? kept : `${BigInt(kept) + 1n}`.padStart(kept.length, '0');
      places = most;
      while (places > least && digits.endsWith('0')) ((digits = digits.slice(0, -1)), places--);
    } else if (places < least) {
      digits += '0'.repeat(least - places);
      places = least;
    }

    let whole = places ? digits.slice(0, -places) : digits;
    if (shift) whole = whole.replace(/^0+/, '');
    if (whole.length < minimumIntegerDigits) whole = whole.padStart(minimumIntegerDigits, '0');
    const sizes = groups[whole.length - 1];
    let shown = sizes.length > 1 ? whole.slice(0, sizes[0]) : whole;
    for (let i = 1, at = sizes[0]; i < sizes.length; at += sizes[i++]) shown += group + whole.slice(at, at + sizes[i]);
    return places ? shown + decimal + digits.slice(-places) : shown;
  }
}

const open = opener('NumberFormat', NumberFormatter);

function ends(start, end) {
  if (start === undefined || end === undefined)
    throw typeError(`Invalid ${start === undefined ? 'start' : 'end'} : undefined`);
  return [numeral(start), numeral(end)];
}

export const NumberFormat = constructorOf(
  'NumberFormat',
  open,
  {
    format: (formatter, value) => formatter.text(value),
    formatToParts: (formatter, value) => formatter.ask('parts', numeral(value)),
    formatRange: (formatter, start, end) => joined(formatter.ask('range_parts', ...ends(start, end))),
    formatRangeToParts: (formatter, start, end) => formatter.ask('range_parts', ...ends(start, end)),
  },
  'format',
);

export const PluralRules = constructorOf('PluralRules', opener('PluralRules'), {
  select: (rules, value) => rules.recall('select', numeral(+value)),
  selectRange: (rules, start, end) => rules.recall('select_range', ...ends(start, end)),
});

for (const { prototype } of [Number, BigInt]) {
  const { valueOf } = prototype;
  define(prototype, {
    toLocaleString(locales = undefined, options = undefined) {
      return open(locales, options).text(valueOf.call(this));
    },
  });
}

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  define(prototype, {
    toLocaleString(locales = undefined, options = undefined) {
      return Array.from(this, (value) => value?.toLocaleString(locales, options)).join();
    },
  });
}
