// Shortcuts for moving a DateTime in time and between zones.
import { DateTime, Duration } from 'luxon';
import { at, daysIn, instantOf, shortcut, wallTime, zoneOf } from './shortcuts.js';

const { prototype } = DateTime;
const DAY_MS = 86_400_000;

// A step is so many months and days on the calendar, and then milliseconds on the clock.
const STEPS = { __proto__: null };
Object.entries({
  ...{ year: [12, 0, 0], quarter: [3, 0, 0], month: [1, 0, 0], week: [0, 7, 0], day: [0, 1, 0] },
  ...{ hour: [0, 0, 3_600_000], minute: [0, 0, 60_000], second: [0, 0, 1000], millisecond: [0, 0, 1] },
}).forEach(
  ([unit, [months, days, ms]], place) => (STEPS[unit] = STEPS[`${unit}s`] = { months, days, ms, bit: 1 << place }),
);

function moved(start, amounts, sign) {
  if (typeof amounts === 'number') amounts = { milliseconds: amounts };
  if (start.invalid || amounts?.constructor !== Object) return undefined;
  let months = 0;
  let days = 0;
  let ms = 0;
  let seen = 0;
  for (const unit in amounts) {
    const step = STEPS[unit];
    const amount = amounts[unit];
    if (!step || seen & step.bit || typeof amount !== 'number' || amount % 1 !== 0) return undefined;
    seen |= step.bit;
    months += sign * amount * step.months;
    days += sign * amount * step.days;
    ms += sign * amount * step.ms;
  }
  const { c, _zone: zone } = start;
  const count = c.year * 12 + c.month - 1 + months;
  const month = (count % 12) + 1;
  const year = (count - month + 1) / 12;
  const wall = wallTime(
    year,
    month,
    Math.min(c.day, daysIn(year, month)) + days,
    c.hour,
    c.minute,
    c.second,
    c.millisecond,
  );
  return at(instantOf(wall, zone, start.o) + ms, zone, start.loc);
}

// Best gain: 70% of "js: 500 items, luxon zones". `minus` is the same code.
shortcut(prototype, 'plus', function (amounts) {
  return moved(this, amounts, 1);
});

shortcut(prototype, 'minus', function (amounts) {
  return moved(this, amounts, -1);
});

// Best gain: 24% of "js: 500 items, luxon zones".
shortcut(prototype, 'setZone', function (given, options) {
  if (this.invalid) return undefined;
  const zone = zoneOf(given);
  if (zone.equals(this._zone)) return this;
  if (options === undefined || !(options.keepLocalTime || options.keepCalendarTime)) return at(this.ts, zone, this.loc);
  return at(instantOf(this.ts + this.o * 60_000, zone, zone.offset(this.ts)), zone, this.loc);
});

// Best gain: 43% of "js: 500 items, luxon spans".
shortcut(prototype, 'startOf', function (unit, options) {
  if (this.invalid || options?.useLocaleWeeks || (unit !== 'day' && unit !== 'week')) return undefined;
  const midnight = wallTime(this.c.year, this.c.month, this.c.day, 0, 0, 0, 0);
  // 1 January 1970 was three days after a Monday.
  const wall = unit === 'day' ? midnight : midnight - ((((midnight / DAY_MS + 3) % 7) + 7) % 7) * DAY_MS;
  return at(instantOf(wall, this._zone, this.o), this._zone, this.loc);
});

const dayNumber = ({ ts, o }) => Math.floor((ts + o * 60_000) / DAY_MS);

/** Whole calendar days, and the part of the next one. Undefined or NaN if a step lands on a skipped time. */
function daysBetween(earlier, later) {
  let days = dayNumber(later) - dayNumber(earlier);
  let reached = moved(earlier, { days }, 1);
  let beyond;
  if (reached?.ts > later.ts) [beyond, reached] = [reached, moved(earlier, { days: --days }, 1)];
  if (!(reached?.ts <= later.ts)) return undefined;
  beyond ??= moved(reached, { days: 1 }, 1);
  return days + (later.ts - reached.ts) / (beyond?.ts - reached.ts);
}

// Best gain: 45% of "js: 500 items, luxon spans".
shortcut(prototype, 'diff', function (other, unit = 'milliseconds', options = undefined) {
  if (options !== undefined || this.invalid || !(other instanceof DateTime) || other.invalid) return undefined;
  if (typeof unit !== 'string' || !unit.endsWith('s') || this.ts % 1 || other.ts % 1) return undefined;
  let amount = (this.ts - other.ts) / STEPS[unit]?.ms;
  if (unit === 'days') amount = other.ts > this.ts ? 0 - daysBetween(this, other) : daysBetween(other, this);
  if (!Number.isFinite(amount)) return undefined;
  return Duration.fromObject({ [unit]: amount }, { locale: this.locale, numberingSystem: this.numberingSystem });
});
