import { fail } from '../errors.js';
import { CONTAINER_METHODS, compacted, isObject, isWorthKeeping } from './objects.js';

/** Text that two values share when they are deeply equal, so that the set methods take linear time. */
function identity(value) {
  if (typeof value === 'string') return JSON.stringify(value);
  if (!isObject(value)) return typeof value === 'bigint' ? `${value}n` : String(value);
  if (Array.isArray(value)) return `[${Array.from(value, identity)}]`;
  if (typeof value.toJSON === 'function') return `<${value.toJSON()}>`;
  if (value instanceof Set || value instanceof Map) return `(${Array.from(value, identity).sort()})`;
  if (value instanceof RegExp) return String(value);
  return `{${Object.keys(value)
    .sort()
    .map((key) => `${JSON.stringify(key)}:${identity(value[key])}`)}}`;
}

function unique(list, ...keys) {
  const seen = new Set();
  return Array.from(list).filter((element) => {
    const byKeys = keys.length && isObject(element);
    return seen.size < seen.add(byKeys ? `=${identity(keys.map((key) => element[key]))}` : identity(element)).size;
  });
}

function listArgument(value, name, example = '[1, 2, 3, 4]') {
  return Array.isArray(value) ? value : fail(`${name}(): expected array arg, e.g. .${name}(${example})`);
}

function filteredBy(list, other, isShared) {
  const known = new Set(Array.from(other, identity));
  return unique(Array.from(list).filter((element) => known.has(identity(element)) === isShared));
}

function numbers(list, name) {
  return list.every((each) => typeof each === 'number') ? list : fail(`${name}(): all array elements must be numbers`);
}

const total = (list) => list.reduce((sum, number) => sum + number, 0);

/** The entries of these objects. Of two with the same key, the earlier stays. */
function earliestEntries(objects) {
  const entries = new Map();
  for (const object of objects) {
    for (const [key, value] of Object.entries(object)) if (!entries.has(key)) entries.set(key, value);
  }
  return [...entries];
}

function mergePairs(list, other, name, isUsed) {
  listArgument(other, name, '[{ id: 1, otherValue: 3 }]');
  const pairs = Array.from({ length: Math.max(list.length, other.length) }, (gap, at) => [list[at], other[at]]);
  return Object.fromEntries(pairs.filter(isUsed).flatMap((pair) => earliestEntries(pair.filter(isObject))));
}

export const LIST_METHODS = {
  __proto__: null,
  ...CONTAINER_METHODS,
  append: (list, ...elements) => list.concat(elements),
  average: (list) => total(numbers(list, 'average')) / (list.length || 1),
  compact: (list) => list.filter(isWorthKeeping).map(compacted),
  difference: (list, other) => filteredBy(list, listArgument(other, 'difference'), false),
  first: (list) => list[0],
  intersection: (list, other) => filteredBy(list, listArgument(other, 'intersection'), true),
  isEmpty: (list) => list.length === 0,
  isNotEmpty: (list) => list.length > 0,
  last: (list) => list.at(-1),
  max: (list) => numbers(list, 'max').reduce((best, number) => Math.max(best, number), -Infinity),
  mergeIntoObject: (list, other) => mergePairs(list, other, 'mergeIntoObject', () => true),
  min: (list) => numbers(list, 'min').reduce((best, number) => Math.min(best, number), Infinity),
  randomItem: (list) => list[Math.floor(Math.random() * list.length)],
  removeDuplicates: unique,
  reverse: (list) => list.toReversed(),
  sum: (list) => total(numbers(list, 'sum')),
  union: (list, other) => unique([...list, ...listArgument(other, 'union')]),
  unique,

  chunk(list, size) {
    if (typeof size !== 'number' || size <= 0) fail('chunk(): expected non-zero numeric arg, e.g. .chunk(5)');
    const chunks = [];
    for (let start = 0; start < list.length; start += size) chunks.push(list.slice(start, start + size));
    return chunks;
  },

  merge(list, other) {
    if (other !== undefined)
      return mergePairs(list, other, 'merge', (pair) => pair.every((each) => typeof each === 'object'));
    return Object.fromEntries(earliestEntries(list.filter((each) => isObject(each) && !Array.isArray(each))));
  },

  pluck(list, ...keys) {
    if (!keys.length) return list;
    return list.filter(isObject).flatMap((element) => {
      const values = Object.keys(element).flatMap((own) => keys.filter((key) => key === own).map(() => element[own]));
      return values.length > 1 ? [values] : values;
    });
  },

  renameKeys(list, ...names) {
    if (!names.length || names.length % 2) {
      fail(
        'renameKeys(): expected an even amount of args: from1, to1 [, from2, to2, ...]. e.g. .renameKeys("name", "title")',
      );
    }
    const rename = (object, [from, to]) => {
      if (!Object.hasOwn(object, from)) return object;
      const { [from]: old, ...renamed } = { ...object, [to]: object[from] };
      return renamed;
    };
    const pairs = LIST_METHODS.chunk(names, 2);
    return list.map((element) => (isObject(element) ? pairs.reduce(rename, { ...element }) : element));
  },

  smartJoin(list, key, value) {
    if (![key, value].every((name) => name && typeof name === 'string')) {
      fail('smartJoin(): expected two string args, e.g. .smartJoin("name", "value")');
    }
    const complete = list.filter((each) => isObject(each) && Object.hasOwn(each, key) && Object.hasOwn(each, value));
    return Object.fromEntries(complete.map((each) => [each[key], each[value]]));
  },
};
