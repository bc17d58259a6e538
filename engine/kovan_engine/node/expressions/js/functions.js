// The functions that only expressions have. `$if` is syntax, in `prepare.js`.
import jmespath from 'jmespath';

import { fail } from './errors.js';
import { LIST_METHODS } from './methods/lists.js';

const FOUR = {
  min: Math.min,
  max: Math.max,
  average: (...numbers) => LIST_METHODS.average(numbers),
  not: (value) => !value,
};

function search(data, query) {
  if (typeof data !== 'object' || typeof query !== 'string')
    fail('expected two arguments (Object, string) for this function');
  try {
    return jmespath.search(data, query);
  } catch (error) {
    // A bad query is an ordinary error, which the template swallows.
    throw new TypeError(error.message);
  }
}

export const FUNCTIONS = {
  __proto__: null,
  ...FOUR,
  ...Object.fromEntries(Object.entries(FOUR).map(([name, each]) => [`$${name}`, each])),
  $jmespath: search,
  $jmesPath: search,

  $ifEmpty(value, fallback) {
    if (arguments.length !== 2) fail('expected two arguments (value, defaultValue) for this function');
    const isEmpty = typeof value === 'object' ? !Object.keys(value ?? {}).length : value === undefined || value === '';
    return isEmpty ? fallback : value;
  },

  numberList(from, to) {
    const step = from < to ? 1 : -1;
    return Array.from(new Array(Math.abs(from - to) + 1), (gap, position) => +from + step * position);
  },

  zip(keys, values) {
    if (!Array.isArray(keys) || !Array.isArray(values)) fail('keys and values must be arrays');
    if (keys.length !== values.length) fail('keys and values not of equal length');
    return Object.fromEntries(keys.map((key, position) => [key, values[position]]));
  },

  toPathSegment(value) {
    if (value == null) fail('Invalid identifier: a value is required');
    if (/^\.{0,2}$/.test(value)) fail(`Invalid identifier: "${value}" is not allowed`);
    return encodeURIComponent(value);
  },
};
