// Intl.Locale.
import { define, tag } from '../define.js';
import { localeTags, opener, typeError } from './service.js';

const open = opener('Locale');

export class Locale {
  #service;

  constructor(name, options = undefined) {
    if (typeof name !== 'string' && Object(name) !== name) {
      throw typeError("First argument to Intl.Locale constructor can't be empty or missing");
    }
    this.#service = open(`${name}`, options);
    localeTags.set(this, this.#service.facts.resolved.tag);
  }

  maximize() {
    return new Locale(this.#service.recall('maximized'));
  }

  minimize() {
    return new Locale(this.#service.recall('minimized'));
  }

  toString() {
    return localeTags.get(this);
  }

  static {
    for (const name of 'baseName calendar caseFirst collation hourCycle language numberingSystem numeric region script'.split(
      ' ',
    )) {
      define(this.prototype, {
        get [name]() {
          return this.#service.facts.resolved[name] ?? undefined;
        },
      });
    }
    for (const name of 'calendars collations hourCycles numberingSystems textInfo timeZones weekInfo'.split(' ')) {
      const read = (locale) => structuredClone(locale.#service.recall('information')[name] ?? undefined);
      define(this.prototype, {
        get [name]() {
          return read(this);
        },
        [`get${name[0].toUpperCase()}${name.slice(1)}`]() {
          return read(this);
        },
      });
    }
  }
}

tag(Locale, 'Intl.Locale');
