// Finds the extension method for a value. Each takes that value as its first argument.
import { DateTime } from 'luxon';

import { fail } from '../errors.js';
import { DATE_METHODS } from './dates.js';
import { LIST_METHODS } from './lists.js';
import { BOOLEAN_METHODS, NUMBER_METHODS } from './numbers.js';
import { OBJECT_METHODS } from './objects.js';
import { TEXT_METHODS } from './text.js';

const BY_TYPE = {
  Array: LIST_METHODS,
  Date: DATE_METHODS,
  Number: NUMBER_METHODS,
  Object: OBJECT_METHODS,
  String: TEXT_METHODS,
  Boolean: BOOLEAN_METHODS,
};
const FOR_ANY = { __proto__: null, isEmpty: (value) => !value, isNotEmpty: (value) => Boolean(value) };

export const METHOD_NAMES = new Set(Object.values(BY_TYPE).flatMap(Object.keys));

export function callMethod(value, name, values) {
  const extension = methodsFor(value, name)[name];
  if (extension) return extension(value, ...values);
  const own = value && value[name];
  if (typeof own === 'function') return own.apply(value, values);
  return (FOR_ANY[name] ?? refuse)(value, name);
}

/** For `value.name?.()`. */
export function bindMethod(value, name) {
  const isFound = methodsFor(value, name)[name] ?? FOR_ANY[name] ?? typeof value?.[name] === 'function';
  if (!METHOD_NAMES.has(name)) return value[name]?.bind(value);
  return isFound ? (...values) => callMethod(value, name, values) : undefined;
}

function methodsFor(value, name) {
  switch (typeof value) {
    case 'string':
      return isTimestamp(value) && name !== 'toDate' && name !== 'toDateTime' ? DATE_METHODS : TEXT_METHODS;
    case 'number':
      return NUMBER_METHODS;
    case 'boolean':
      return BOOLEAN_METHODS;
    case 'object':
      if (Array.isArray(value)) return LIST_METHODS;
      if (value) return value instanceof Date || DateTime.isDateTime(value) ? DATE_METHODS : OBJECT_METHODS;
  }
  return FOR_ANY;
}

// n8n looks such text up as a Date and then hands the method the text.
const isTimestamp = (text) => text.length === 24 && text.endsWith('Z') && new Date(text).toJSON() === text;

function refuse(value, name) {
  if (value == null) fail(`${name} can't be used on ${value} value`, `To allow that, write ?.${name}() in its place.`);
  const types = Object.keys(BY_TYPE).filter((type) => name in BY_TYPE[type]);
  const [last, ...others] = types.map((type) => `"${type}"`).reverse();
  const listed = others.length ? `types ${others.reverse().join(', ')}, and ${last}` : `type ${last}`;
  fail(`${name}() is only callable on ${listed}`);
}
