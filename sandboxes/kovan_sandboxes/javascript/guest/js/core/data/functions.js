// The `$` functions that do not depend on the current item.
import jmespath from 'jmespath';

import { misuse } from '../errors.js';
import { recall } from './view.js';

const GUARDED_WORDS =
  /\\|\b(?:__proto__|prototype|constructor|getPrototypeOf|mainModule|binding|_load|arguments|caller)\b/;

export function search(data, query) {
  if (typeof data !== 'object' || typeof query !== 'string') {
    throw misuse('expected two arguments (Object, string) for this function');
  }
  if (GUARDED_WORDS.test(query))
    throw misuse('Cannot access this property in a jmespath query due to security concerns');
  return jmespath.search(Array.isArray(data) ? data : { ...data }, query);
}

const ownValue = (source, key) => (source instanceof Object && Object.hasOwn(source, key) ? source[key] : undefined);

export function fromAI(key, description, type, fallback) {
  if (!key) throw misuse("Add a key, e.g. $fromAI('placeholder_name')");
  if (!/^[\w-]{1,64}$/.test(key)) {
    throw misuse('Invalid parameter key', 'A key has 1 to 64 letters, digits, underscores and hyphens.');
  }
  const values = recall('toolInput')?.json;
  if (!values) throw misuse('No execution data available');
  return ownValue(ownValue(values, 'query'), key) ?? ownValue(values, key) ?? fallback;
}

export function evaluateExpression() {
  throw misuse(
    "$evaluateExpression can't be used in the Code node while task runners run in secure mode",
    'Evaluate the expression in a field of an earlier node, such as Edit Fields.',
  );
}

export const environment = new Proxy(
  {},
  { get: (target, name) => (typeof name === 'string' ? ownValue(recall('env'), name) : undefined), has: () => true },
);
