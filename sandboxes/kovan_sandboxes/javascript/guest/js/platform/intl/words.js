// The parts of Intl that deal in words, and the letter case of strings by locale.
import { define } from '../define.js';
import { numeral } from './numbers.js';
import { Service, callIcu, constructorOf, opener, rangeError, tagsOf, typeError } from './service.js';

function elementsOf(list = []) {
  return [...list].map((element) => {
    if (typeof element !== 'string') throw typeError(`Iterable yielded ${String(element)} which is not a string`);
    return element;
  });
}

export const ListFormat = constructorOf('ListFormat', opener('ListFormat'), {
  format: (formatter, list) => formatter.ask('text', elementsOf(list)),
  formatToParts: (formatter, list) => formatter.ask('parts', elementsOf(list)),
});

function finite(value) {
  if (!Number.isFinite(+value))
    throw rangeError(`Value need to be finite number for Intl.RelativeTimeFormat.prototype.format()`);
  return numeral(+value);
}

// Here alone, the option `numeric` is text.
const openRelative = opener('RelativeTimeFormat', Service, (known, given) => {
  if ('numeric' in known) known.numeric = `${given.numeric}`;
});

export const RelativeTimeFormat = constructorOf('RelativeTimeFormat', openRelative, {
  format: (formatter, value, unit) => formatter.recall('text', finite(value), `${unit}`),
  formatToParts: (formatter, value, unit) => formatter.ask('parts', finite(value), `${unit}`),
});

export const DisplayNames = constructorOf('DisplayNames', opener('DisplayNames'), {
  of: (names, code) => names.recall('name_of', `${code}`) ?? undefined,
});

function segment(segmenter, text) {
  const input = `${text}`;
  const ends = segmenter.ask('boundaries', input.toWellFormed());
  const byWord = segmenter.facts.resolved.granularity === 'word';
  const segmentAt = (number) => {
    const index = Math.abs(ends[number - 1] ?? 0);
    const found = { segment: input.slice(index, Math.abs(ends[number])), index, input };
    if (byWord) found.isWordLike = ends[number] < 0;
    return found;
  };
  return define(
    {},
    {
      containing(index) {
        const unit = Math.trunc(index) || 0;
        return unit >= 0 && unit < input.length ? segmentAt(ends.findIndex((end) => Math.abs(end) > unit)) : undefined;
      },
      [Symbol.iterator]: () => ends.keys().map(segmentAt),
    },
  );
}

export const Segmenter = constructorOf('Segmenter', opener('Segmenter'), { segment });

const { toLowerCase, toUpperCase } = String.prototype;
const HAS_USUAL_CASE = /^(?!az|el|lt|tr|hy)[a-z]{2}(-[a-z]{2})?$/i;

for (const [name, usual] of [
  ['toLocaleLowerCase', toLowerCase],
  ['toLocaleUpperCase', toUpperCase],
]) {
  define(String.prototype, {
    [name](locales = undefined) {
      const [first] = tagsOf(locales);
      if (first === undefined || HAS_USUAL_CASE.test(first)) return usual.call(this);
      return callIcu('intl.changeCase', `${this}`, first, usual === toUpperCase);
    },
  });
}
