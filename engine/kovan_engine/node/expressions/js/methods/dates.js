// Methods of a DateTime and of a Date. Those that give a moment give the kind that they were called on.
import { DateTime } from 'luxon';

import { fail } from '../errors.js';
import { TEXT_METHODS } from './text.js';

const SHORT_UNITS = new Map([
  ...['ms', 'milliseconds'].map((name) => [name, 'millisecond']),
  ...['sec', 'secs', 'seconds'].map((name) => [name, 'second']),
  ...['min', 'mins', 'minutes'].map((name) => [name, 'minute']),
  ...['hr', 'hrs', 'hours'].map((name) => [name, 'hour']),
  ...['day', 'month', 'year'].map((name) => [`${name}s`, name]),
]);
const SPANS = 'milliseconds seconds minutes hours days weeks months quarters years'.split(' ');
const PARTS = 'millisecond second minute hour day week month year weekNumber yearDayNumber weekday'.split(' ');

const unitOf = (name) => SHORT_UNITS.get(name) ?? name;
const luxon = (date) => (DateTime.isDateTime(date) ? date : DateTime.fromJSDate(date));
const like = (date, result) => (DateTime.isDateTime(date) ? result : result.toJSDate());
const toDateTime = (date) => (typeof date === 'string' ? TEXT_METHODS.toDateTime(date) : luxon(date));
const span = (amount = 0, unit = 'minutes') => ({ [unitOf(unit)]: amount });
const spanFrom = (values) => (values.length === 1 ? values[0] : span(...values));
const toMilliseconds = (date) => (DateTime.isDateTime(date) ? date.toMillis() : date.getTime());

function diffTo(date, other, unit = 'days') {
  const units = [unit].flat();
  const unknown = units.find((name) => !SPANS.includes(name) && !PARTS.includes(name));
  if (unknown) fail(`Unsupported unit '${unknown}'. Supported: ${SPANS.map((name) => `'${name}'`).join(', ')}.`);
  if (!units.length) units.push('days');
  const difference = date.diff(toDateTime(other), units);
  return units.length > 1 ? difference.toObject() : difference.as(units[0]);
}

function boundOf(value) {
  if (typeof value !== 'string') return value instanceof Date || DateTime.isDateTime(value) ? +value : undefined;
  const time = Date.parse(value);
  return Number.isNaN(time) ? undefined : time;
}

// Counted in the process's zone, whatever the zone of the date.
function dayOfYear(date) {
  const local = DateTime.isDateTime(date) ? date.toJSDate() : date;
  const year = local.getFullYear();
  return (Date.UTC(year, local.getMonth(), local.getDate()) - Date.UTC(year, 0, 0)) / 86_400_000;
}

export const DATE_METHODS = {
  __proto__: null,
  beginningOf: (date, unit = 'week') => like(date, luxon(date).startOf(unitOf(unit))),
  diffTo,
  diffToNow: (date, unit) => diffTo(date, DateTime.now(), unit),
  endOfMonth: (date) => like(date, luxon(date).endOf('month')),
  format: (date, pattern, options) => luxon(date).toFormat(pattern, { ...options }),
  isDst: (date) => luxon(date).isInDST,
  isEmpty: () => false,
  isNotEmpty: () => true,
  isWeekend: (date) => luxon(date).weekday > 5,
  minus: (date, ...values) => like(date, luxon(date).minus(spanFrom(values))),
  plus: (date, ...values) => like(date, luxon(date).plus(spanFrom(values))),
  toBoolean: () => undefined,
  toDateTime,
  toFloat: toMilliseconds,
  toInt: toMilliseconds,

  extract(date, part = 'week') {
    if (part === 'yearDayNumber') return dayOfYear(date);
    return luxon(date).get(part === 'week' ? 'weekNumber' : unitOf(part));
  },

  isBetween(date, ...ends) {
    if (ends.length !== 2) fail('isBetween(): expected exactly two args');
    const bounds = ends.map(boundOf);
    return bounds.includes(undefined) ? undefined : Math.min(...bounds) < date && date < Math.max(...bounds);
  },

  isInLast(date, amount, unit) {
    const [now, moment] = [DateTime.now(), luxon(date)];
    return now.minus(span(amount, unit)) <= moment && moment <= now;
  },
};
