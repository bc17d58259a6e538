// The global Intl.
import { define } from '../define.js';
import { refuse } from '../node-errors.js';
import { Collator } from './collation.js';
import { DateTimeFormat } from './dates.js';
import { Locale } from './locale.js';
import { NumberFormat, PluralRules } from './numbers.js';
import { callIcu, tagsOf } from './service.js';
import { DisplayNames, ListFormat, RelativeTimeFormat, Segmenter } from './words.js';

const members = {
  Collator,
  DateTimeFormat,
  DisplayNames,
  ListFormat,
  Locale,
  NumberFormat,
  PluralRules,
  RelativeTimeFormat,
  Segmenter,
  getCanonicalLocales: (locales) => callIcu('intl.canonical', tagsOf(locales)),
  supportedValuesOf: (key) => callIcu('intl.values', `${key}`),
  [Symbol.toStringTag]: 'Intl',
};

define(globalThis, { Intl: define({}, refuse(members, 'Intl', 'DurationFormat')) });
