import { fail } from '../errors.js';

export const isObject = (value) => typeof value === 'object' && value !== null;

/** What lists and objects have alike. */
export const CONTAINER_METHODS = {
  toBoolean: () => undefined,
  toDateTime: () => undefined,
  toFloat: () => undefined,
  toInt: () => undefined,
  toJsonString: (value) => JSON.stringify(value),
};

export const isWorthKeeping = (value) =>
  isObject(value) ? Object.keys(value).length > 0 : value != null && value !== '' && value !== 'nil';

export const compacted = (value) => (isObject(value) ? compact(value) : value);

function compact(object) {
  const kept = Object.entries(object).filter(([, value]) => isWorthKeeping(value));
  return Object.fromEntries(kept.map(([key, value]) => [key, compacted(value)]));
}

function byContent(object, text, isKept, complaint) {
  if (typeof text !== 'string' || !text) fail(complaint);
  const holdsText = (value) => typeof value === 'string' && value.includes(text);
  return Object.fromEntries(Object.entries(object).filter(([, value]) => holdsText(value) === isKept));
}

const percent = (mark) => (mark === '%20' ? '+' : `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
const asInForm = (value) => encodeURIComponent(String(value)).replace(/%20|[!'()~]/g, percent);

export const OBJECT_METHODS = {
  __proto__: null,
  ...CONTAINER_METHODS,
  compact,
  hasField: (object, name) => name in object,
  isEmpty: (object) => Object.keys(object).length === 0,
  isNotEmpty: (object) => Object.keys(object).length > 0,
  keepFieldsContaining: (object, text) =>
    byContent(object, text, true, 'argument of keepFieldsContaining must be a non-empty string'),
  keys: (object) => Object.keys(object),
  removeFieldsContaining: (object, text) =>
    byContent(object, text, false, 'removeFieldsContaining(): expected non-empty string arg'),
  urlEncode: (object) =>
    Object.entries(object)
      .map((pair) => pair.map(asInForm).join('='))
      .join('&'),
  values: (object) => Object.values(object),

  removeField(object, name) {
    const { [name]: removed, ...rest } = object;
    return name in object ? rest : object;
  },
};
