// luxon counts on a JIT to make its generality cheap. Its everyday calls get shortcuts here, which give the very
// objects that luxon would. Whatever a shortcut does not recognise goes to luxon itself. Each states its best
// gain: the share of a workload's CPU time that it saves. One that saves under 10% everywhere is not worth keeping.
import { DateTime, Info, Settings } from 'luxon';
import { native } from '../../core/native.js';

Settings.defaultLocale = 'en-US';

const originals = [];

/** Puts `attempt` in front of a method. It gives undefined for what it leaves to luxon. */
export function shortcut(owner, name, attempt) {
  const original = owner[name];
  originals.push([owner, name, original]);
  owner[name] = function (a, b, c, d, e) {
    return attempt.call(this, a, b, c, d, e) ?? original.apply(this, arguments);
  };
  return original;
}

// The shortcuts assume these settings, so a change to one takes them all away.
for (const name of ['defaultLocale', 'defaultNumberingSystem', 'defaultOutputCalendar', 'defaultWeekSettings', 'now']) {
  const { get, set } = Object.getOwnPropertyDescriptor(Settings, name);
  Object.defineProperty(Settings, name, {
    get,
    set(value) {
      for (const [owner, method, original] of originals) owner[method] = original;
      set(value);
    },
  });
}

export const USUAL_LOCALE = DateTime.fromMillis(0, { zone: 'utc' }).loc;

const Locale = USUAL_LOCALE.constructor;
const locales = new Map([[undefined, USUAL_LOCALE]]);

// Best gain: 10% of "js: 500 items, luxon by format".
const createLocale = shortcut(Locale, 'create', (name, numberingSystem, calendar, weekSettings) => {
  if (numberingSystem || calendar || weekSettings) return undefined;
  const key = name || undefined;
  return locales.get(key) ?? locales.set(key, createLocale(key)).get(key);
});

const zones = new Map();

export function zoneOf(given) {
  if (given === undefined) return Settings.defaultZone;
  if (zones.has(given)) return zones.get(given);
  const zone = Info.normalizeZone(given);
  if (typeof given === 'string' && given.toLowerCase() !== 'default') zones.set(given, zone);
  return zone;
}

// The fields of a valid DateTime, in luxon's order.
function Made(time, zone, locale, offset) {
  this.ts = time;
  this._zone = zone;
  this.loc = locale;
  this.invalid = null;
  this.weekData = null;
  this.localWeekData = null;
  this.c = native.calendarFields(time + offset * 60_000);
  this.o = offset;
  this.isLuxonDateTime = true;
}
Made.prototype = DateTime.prototype;

/** Only for times in whole milliseconds, at offsets of whole minutes, and far from the ends of Date's range. */
export function at(time, zone, locale) {
  const offset = zone.offset(time);
  return time > -1e14 && time < 1e14 && time % 1 === 0 && offset % 1 === 0
    ? new Made(time, zone, locale, offset)
    : undefined;
}

/** The instant that a wall clock shows, at the offset `guess` if that fits. Undefined for a time that is skipped. */
export function instantOf(wall, zone, guess) {
  const offset = zone.offset(wall - guess * 60_000);
  const time = wall - offset * 60_000;
  return offset === guess || zone.offset(time) === offset ? time : undefined;
}

const { UTC } = Date;
const MONTH_DAYS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

export const daysIn = (year, month) =>
  month === 2 && year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 29 : MONTH_DAYS[month - 1];

/** NaN for the first century, which Date.UTC would move. */
export const wallTime = (year, month, day, hour, minute, second, millisecond) =>
  year >= 100 ? UTC(year, month - 1, day, hour, minute, second, millisecond) : NaN;
