// Shortcuts for making a DateTime.
import { DateTime, FixedOffsetZone } from 'luxon';
import { USUAL_LOCALE, at, daysIn, instantOf, shortcut, wallTime, zoneOf } from './shortcuts.js';

const ISO = /^(\d{4})-(\d\d)-(\d\d)(?:T(\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(?:(Z)|([+-])(\d\d):(\d\d))?)?$/;
const ZONE_OPTIONS = { __proto__: null, zone: 1, setZone: 1, specificOffset: 1 };

/** As `wallTime`, but NaN unless every field is a whole number in its range. */
function checkedWallTime(year, month, day, hour, minute, second, millisecond) {
  const areWhole = year === (year | 0) && month === (month & 15) && day === (day & 31) && hour === (hour & 31);
  const isDate = areWhole && day >= 1 && day <= daysIn(year, month) && hour < 24;
  const isTime = minute === (minute & 63) && minute < 60 && second === (second & 63) && second < 60;
  const isValid = isDate && isTime && millisecond === (millisecond & 1023) && millisecond < 1000;
  return isValid ? wallTime(year, month, day, hour, minute, second, millisecond) : NaN;
}

const FIELDS = { __proto__: null, year: 1, month: 1, day: 1, hour: 1, minute: 1, second: 1, millisecond: 1 };

/** Whether `value` is an object literal with no keys but those of `known`. */
function hasOnly(value, known) {
  if (value?.constructor !== Object) return false;
  for (const key in value) if (!(key in known)) return false;
  return true;
}

const isPlain = (options) => options === undefined || hasOnly(options, ZONE_OPTIONS);

let now; // Asking the clock is a host call, and this use of it only settles times that occur twice.

function onWall(wall, zone) {
  return at(instantOf(wall, zone, zone.offset((now ??= Date.now()))), zone, USUAL_LOCALE);
}

// Best gain: 68% of "js: 500 items, luxon zones".
shortcut(DateTime, 'fromISO', (text, options) => {
  const found = typeof text === 'string' && isPlain(options) && ISO.exec(text);
  if (!found) return undefined;
  const millisecond = found[7] ? Math.floor(+`0.${found[7]}` * 1000) : 0;
  const wall = checkedWallTime(
    +found[1],
    +found[2],
    +found[3],
    +(found[4] ?? 0),
    +(found[5] ?? 0),
    +(found[6] ?? 0),
    millisecond,
  );
  if (!found[8] && !found[9]) return onWall(wall, zoneOf(options?.zone));
  const offset = found[8] ? 0 : (found[9] === '-' ? -1 : 1) * (found[10] * 60 + +found[11]);
  return at(
    wall - offset * 60_000,
    options?.setZone ? FixedOffsetZone.instance(offset) : zoneOf(options?.zone),
    USUAL_LOCALE,
  );
});

// Best gain: 28% of "js: 500 items, luxon by format".
shortcut(DateTime, 'fromObject', (values, options) => {
  if (!hasOnly(values, FIELDS) || !isPlain(options) || options?.specificOffset !== undefined) return undefined;
  const { year, month = 1, day = 1, hour = 0, minute = 0, second = 0, millisecond = 0 } = values;
  return onWall(checkedWallTime(year, month, day, hour, minute, second, millisecond), zoneOf(options?.zone));
});

// Best gain: 18% of "js: 500 items, per item, $now".
shortcut(DateTime, 'fromMillis', (time, options) =>
  typeof time === 'number' && isPlain(options) ? at(time, zoneOf(options?.zone), USUAL_LOCALE) : undefined,
);

// luxon would build the format's regular expression anew for every text.
const parsers = new Map();

// Best gain: 47% of "js: 500 items, luxon by format".
shortcut(DateTime, 'fromFormat', (text, format, options) => {
  if (typeof text !== 'string' || typeof format !== 'string') return undefined;
  const key = `${options?.locale} ${options?.numberingSystem} ${format}`;
  if (!parsers.has(key)) parsers.set(key, DateTime.buildFormatParser(format, options));
  return DateTime.fromFormatParser(text, parsers.get(key), options);
});
