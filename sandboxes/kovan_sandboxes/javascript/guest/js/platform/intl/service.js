// The guest's end of an Intl object. ICU works in the host (host/intl), which also checks the options.
import { withUserLine } from '../../core/errors.js';
import { callHost } from '../../core/host.js';
import { define, tag } from '../define.js';

const asText = (value) => `${value}`;
const CONVERSIONS = {
  __proto__: null,
  useGrouping: (value) => (typeof value === 'boolean' ? value : value ? `${value}` : false),
};
for (const [convert, names] of [
  [Boolean, 'hour12 ignorePunctuation numeric'],
  [Number, 'fractionalSecondDigits roundingIncrement minimumIntegerDigits minimumFractionDigits maximumFractionDigits'],
  [Number, 'minimumSignificantDigits maximumSignificantDigits'],
  [asText, 'localeMatcher numberingSystem calendar timeZone hourCycle dateStyle timeStyle weekday era year month day'],
  [asText, 'dayPeriod hour minute second timeZoneName style currency currencyDisplay currencySign unit unitDisplay'],
  [asText, 'notation compactDisplay signDisplay roundingMode roundingPriority trailingZeroDisplay usage sensitivity'],
  [asText, 'collation caseFirst type fallback languageDisplay granularity language script region'],
]) {
  for (const name of names.split(' ')) CONVERSIONS[name] = convert;
}

/** In n8n these errors come from V8 itself, and so carry the user's line. */
export function callIcu(...request) {
  try {
    return callHost(...request);
  } catch (error) {
    throw withUserLine(error);
  }
}

export const typeError = (message) => withUserLine(new TypeError(message));
export const rangeError = (message) => withUserLine(new RangeError(message));

/** The tags of Intl.Locale objects. */
export const localeTags = new WeakMap();

export function tagsOf(locales) {
  if (locales === undefined) return [];
  if (locales === null) throw typeError('Cannot convert undefined or null to object');
  if (typeof locales === 'string') return [locales];
  if (localeTags.has(locales)) return [localeTags.get(locales)];
  return Array.from({ length: locales.length }, (_, index) => {
    const one = locales[index];
    if (typeof one !== 'string' && Object(one) !== one) throw typeError('Language ID should be string or object.');
    return localeTags.get(one) ?? `${one}`;
  });
}

export class Service {
  constructor(kind, request) {
    this.kind = kind;
    this.request = request;
    this.facts = callIcu('intl.open', kind, request);
  }

  ask(question, ...values) {
    return callIcu('intl.ask', this.kind, this.request, question, ...values);
  }

  /** For questions that are asked again and again with few different values, all text. */
  recall(question, ...values) {
    const key = `${question} ${values.join('\0')}`;
    let answer = (this.answers ??= new Map()).get(key);
    if (answer === undefined) this.answers.set(key, (answer = this.ask(question, ...values)));
    return answer;
  }
}

/**
 * Gives `open(locales, options)`, which remembers its services: code often repeats the same options for each item.
 * `adjust(options)` may add to the options before the host sees them.
 */
export function opener(kind, Kind = Service, adjust = () => {}) {
  const opened = new Map();
  return (locales, options) => {
    if (options === null) throw typeError('Cannot convert undefined or null to object');
    let key =
      typeof locales === 'string' ? `=${locales}` : locales === undefined ? '' : JSON.stringify(tagsOf(locales));
    for (const name in options) {
      const value = options[name];
      if (name in CONVERSIONS) key += typeof value === 'string' ? `\0${name}=${value}` : `\0${name}:${value}`;
    }
    let service = opened.get(key);
    if (!service) {
      const known = {};
      for (const name in options) {
        if (name in CONVERSIONS && options[name] !== undefined) known[name] = CONVERSIONS[name](options[name]);
      }
      adjust(known, options);
      opened.set(key, (service = new Kind(kind, JSON.stringify([tagsOf(locales), known]))));
    }
    return service;
  };
}

/**
 * Makes a constructor of Intl. `methods` get the service before their arguments. `bound` names the one that is
 * handed around on its own, as in `list.sort(collator.compare)`; such constructors also work without `new`.
 */
export function constructorOf(kind, open, methods, bound) {
  const state = Symbol(kind);
  const { [kind]: Class } = {
    [kind]: function (locales = undefined, options = undefined) {
      if (!new.target && !bound) throw typeError(`Constructor Intl.${kind} requires 'new'`);
      const instance = new.target ? this : Object.create(Class.prototype);
      return Object.defineProperty(instance, state, { value: open(locales, options) });
    },
  };
  const serviceOf = (instance, name) => {
    if (!instance?.[state]) throw typeError(`Method Intl.${kind}.prototype.${name} called on incompatible receiver`);
    return instance[state];
  };

  const all = { ...methods, resolvedOptions: (service) => structuredClone(service.facts.resolved) };
  for (const [name, method] of Object.entries(all)) {
    define(
      Class.prototype,
      name === bound
        ? {
            get [name]() {
              const service = serviceOf(this, name);
              return (service.bound ??= (a, b) => method(service, a, b));
            },
          }
        : {
            [name](a, b) {
              return method(serviceOf(this, name), a, b);
            },
          },
    );
  }
  tag(Class, `Intl.${kind}`);
  return define(Class, { supportedLocalesOf: (locales) => callIcu('intl.supported', tagsOf(locales)) });
}

export const joined = (parts) => parts.map((part) => part.value).join('');
