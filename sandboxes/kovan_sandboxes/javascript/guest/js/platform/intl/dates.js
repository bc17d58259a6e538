// Intl.DateTimeFormat and Date's toLocale methods.
import { define } from '../define.js';
import { localZone, zoneNamed } from '../zones.js';
import { Service, constructorOf, joined, opener, rangeError, typeError } from './service.js';

const { getTime, setTime } = Date.prototype;
const wall = new Date(0);
const FIRST_OF_OUR_ERA = -62_135_596_800_000;

// The numbers by which the host's layout lists the texts of each part.
const KEYS = {
  nothing: () => 0,
  year: () => wall.getUTCFullYear(),
  yearOfCentury: () => wall.getUTCFullYear() % 100,
  month: () => wall.getUTCMonth(),
  day: () => wall.getUTCDate() - 1,
  weekday: () => wall.getUTCDay(),
  hour: () => wall.getUTCHours(),
  minute: () => wall.getUTCMinutes(),
  second: () => wall.getUTCSeconds(),
};

// V8 hides the narrow space that ICU puts before AM and PM, but only in whole texts.
const plainSpaces = (text) => text.replaceAll('\u202f', ' ');

class DateFormatter extends Service {
  constructor(kind, request) {
    super(kind, request);
    this.layout = this.facts.layout?.map(([type, key, texts]) => ({ type, key: KEYS[key], texts }));
    this.zone = zoneNamed(this.facts.resolved.timeZone);
  }

  /** Sets the wall clock, if the layout can show this time. */
  #canLayOut(time) {
    return this.layout && setTime.call(wall, time + this.zone.offsetAt(time)) >= FIRST_OF_OUR_ERA;
  }

  parts(time) {
    if (!this.#canLayOut(time)) return this.ask('parts', time);
    return this.layout.map(({ type, key, texts }) => ({ type, value: texts.length ? texts[key()] : `${key()}` }));
  }

  text(time) {
    if (!this.#canLayOut(time)) return plainSpaces(joined(this.ask('parts', time)));
    let text = '';
    for (let i = 0, { layout } = this; i < layout.length; i++) {
      const { key, texts } = layout[i];
      text += texts.length ? texts[key()] : key();
    }
    return plainSpaces(text);
  }
}

const openerFor = (fields) =>
  opener('DateTimeFormat', DateFormatter, (options) => {
    options.timeZone ??= localZone().name;
    options.fields = fields;
  });

function timeOf(date) {
  const time = date === undefined ? Date.now() : Math.trunc(date);
  if (!(Math.abs(time) <= 8.64e15)) throw rangeError('Invalid time value');
  return time;
}

function rangeParts(formatter, start, end) {
  if (start === undefined || end === undefined)
    throw typeError(`Invalid ${start === undefined ? 'startDate' : 'endDate'} : undefined`);
  return formatter.ask('range_parts', timeOf(start), timeOf(end));
}

export const DateTimeFormat = constructorOf(
  'DateTimeFormat',
  openerFor(undefined),
  {
    format: (formatter, date) => formatter.text(timeOf(date)),
    formatToParts: (formatter, date) => formatter.parts(timeOf(date)),
    formatRange(formatter, start, end) {
      const parts = rangeParts(formatter, start, end);
      return parts.every((part) => part.source === 'shared') ? plainSpaces(joined(parts)) : joined(parts);
    },
    formatRangeToParts: rangeParts,
  },
  'format',
);

for (const [name, fields] of [
  ['toLocaleString', 'all'],
  ['toLocaleDateString', 'date'],
  ['toLocaleTimeString', 'time'],
]) {
  const open = openerFor(fields);
  define(Date.prototype, {
    [name](locales = undefined, options = undefined) {
      const time = getTime.call(this);
      return Number.isNaN(time) ? 'Invalid Date' : open(locales, options).text(time);
    },
  });
}
