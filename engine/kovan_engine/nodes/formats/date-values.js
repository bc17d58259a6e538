// How both versions of the Date & Time node read what they are given.
import { DateTime } from 'luxon';

/** Undoes `_for_sandbox` in date_time.py. */
export function revive(value) {
  if (value?.$date !== undefined) return new Date(value.$date ?? NaN);
  if (value?.$dateTime === undefined) return value;
  return DateTime.fromISO(value.$dateTime, value.place ?? { setZone: true });
}

/** A number, or numeric text, as a timestamp. A fraction means seconds. Anything else stays as it is. */
export function asTimestamp(value) {
  const number = Number(value);
  if (Number.isNaN(number)) return value;
  return Number.isInteger(number) ? number : number * 1000;
}

/** A timestamp of under 12 characters counts seconds. */
export const toMilliseconds = (timestamp) => (`${timestamp}`.length < 12 ? timestamp * 1000 : timestamp);
