// Results on their way to the engine. JSON carries most, and `sandboxed.py` reads the notes that describe the rest.
import { DateTime, Duration } from 'luxon';

import { fail } from './errors.js';

const DATE_MARK = '\ufdd1Date';

export const asText = (value) => (value || value === 0 || value === false ? `${value}` : '');
const asJson = (value) => (typeof value === 'object' ? JSON.stringify(value) : String(checked(value)));

/** How a result is written, for each form of template but `value`. */
export const WRITERS = { text: asText, string: (value) => String(checked(value)), json: asJson };

function checked(value) {
  if (typeof value === 'function') fail('this is a function, please add ()');
  if (typeof value === 'symbol') fail('A symbol cannot be the result of an expression');
  return value;
}

/** For a value that JSON would lose or change, `[kind, ...facts]`. */
export function noteOn(value, { keepsDateTime, mayHoldDates }) {
  if (value === undefined) return ['undefined'];
  if (typeof checked(value) === 'number') return ['number', String(value)];
  if (value instanceof Promise) fail('An expression cannot wait for a promise', 'Use a Code node.');
  if (value instanceof Iterator) fail('An iterator cannot be the result of an expression', 'Write [...it].');
  if (value instanceof Date) return Number.isNaN(+value) ? ['invalid Date'] : ['Date', ...factsOf(value)];
  if (DateTime.isDateTime(value)) return keepsDateTime ? ['DateTime', ...factsOf(value), placeOf(value)] : ['text', String(value)];
  if (Duration.isDuration(value)) return value.isValid ? ['Duration', ...factsOf(value)] : undefined;
  return mayHoldDates && typeof value === 'object' ? ['marked', withMarks(value)] : undefined;
}

const factsOf = (moment) => [moment.toJSON() ?? String(moment), String(moment), +moment || 0];
const placeOf = ({ zoneName, locale }) => ({ zone: zoneName, locale });

function withMarks(value) {
  if (value instanceof Date) return Number.isNaN(+value) ? null : { [DATE_MARK]: factsOf(value) };
  if (typeof value !== 'object' || value === null || typeof value.toJSON === 'function') return value;
  if (Array.isArray(value)) return value.map(withMarks);
  const mark = (inner) => (DateTime.isDateTime(inner) ? String(inner) : withMarks(inner));
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, mark(inner)]));
}

/** Turns the marks in the task's input back into dates, in place. */
export function reviveDates(holder) {
  for (const [key, value] of Object.entries(holder)) {
    if (typeof value !== 'object' || value === null) continue;
    if (DATE_MARK in value) holder[key] = new Date(value[DATE_MARK]);
    else reviveDates(value);
  }
}
