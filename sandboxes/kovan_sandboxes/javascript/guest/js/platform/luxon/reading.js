// Shortcuts for making a DateTime.
import { DateTime, FixedOffsetZone } from 'luxon';
import { FIELDS, USUAL_LOCALE, at, checkedWallTime, hasOnly, instantOf, shortcut, zoneOf } from './shortcuts.js';

const ISO = /^(\d{4})-(\d\d)-(\d\d)(?:T(\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(?:(Z)|([+-])(\d\d):(\d\d))?)?$/;
const SQL = new RegExp(ISO.source.replace('T', ' '));
const ZONE_OPTIONS = { __proto__: null, zone: 1, setZone: 1, specificOffset: 1 };

const isPlain = (options) => options === undefined || hasOnly(options, ZONE_OPTIONS);

let now; // Asking the clock is a host call, and this use of it only settles times that occur twice.

function onWall(wall, zone) {
  return at(instantOf(wall, zone, zone.offset((now ??= Date.now()))), zone, USUAL_LOCALE);
}

function read(form, text, options) {
  const found = typeof text === 'string' && isPlain(options) && form.exec(text);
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
}

shortcut(DateTime, 'fromISO', (text, options) => read(ISO, text, options));
shortcut(DateTime, 'fromSQL', (text, options) => read(SQL, text, options));

shortcut(DateTime, 'fromObject', (values, options) => {
  if (!hasOnly(values, FIELDS) || !isPlain(options) || options?.specificOffset !== undefined) return undefined;
  const { year, month = 1, day = 1, hour = 0, minute = 0, second = 0, millisecond = 0 } = values;
  return onWall(checkedWallTime(year, month, day, hour, minute, second, millisecond), zoneOf(options?.zone));
});

shortcut(DateTime, 'fromMillis', (time, options) =>
  typeof time === 'number' && isPlain(options) ? at(time, zoneOf(options?.zone), USUAL_LOCALE) : undefined,
);

shortcut(DateTime, 'fromJSDate', (date, options) =>
  date instanceof Date && isPlain(options) ? at(date.getTime(), zoneOf(options?.zone), USUAL_LOCALE) : undefined,
);

// luxon would build the format's regular expression anew for every text.
const parsers = new Map();

shortcut(DateTime, 'fromFormat', (text, format, options) => {
  if (typeof text !== 'string' || typeof format !== 'string') return undefined;
  const key = `${options?.locale} ${options?.numberingSystem} ${format}`;
  if (!parsers.has(key)) parsers.set(key, DateTime.buildFormatParser(format, options));
  return DateTime.fromFormatParser(text, parsers.get(key), options);
});
