// Version 1 of the Date & Time node, whose formats are moment's.
import { DateTime } from 'luxon';
import moment from 'moment-timezone';
import { asTimestamp, revive, toMilliseconds } from './date-values.js';
import { fail, forEachJob } from 'kit/jobs.js';

function format({ value: given, toFormat, zone, options: { fromFormat, fromTimezone, toTimezone } }) {
  const revived = revive(given);
  const value = asTimestamp(DateTime.isDateTime(revived) ? revived.toISO() : revived);
  if (value === undefined) return undefined;
  const guessed = fromFormat === undefined ? moment(value) : null;
  if (guessed?.isValid() === false) {
    fail('The date input format could not be recognized. Please set the "From Format" field');
  }
  const text = fromFormat ? [value, fromFormat] : [value];
  if (!fromTimezone && !toTimezone) {
    return (Number.isInteger(value) ? moment(toMilliseconds(value)) : (guessed ?? moment(...text))).format(toFormat);
  }
  const [from, to] = [fromTimezone || zone, toTimezone || zone];
  for (const name of [from, to]) {
    if (!moment.tz.zone(name)) fail(`The timezone ${name} is not valid. Please check the timezone.`);
  }
  const date = Number.isInteger(value) ? moment(toMilliseconds(value)) : moment.tz(...text, from);
  return date.tz(to).format(toFormat);
}

function calculate({ value: given, operation, duration, timeUnit, options: { fromFormat } }) {
  const value = revive(given);
  const date = fromFormat ? moment(value, fromFormat, true) : moment(new Date(value));
  if (!date.isValid()) {
    fail(
      fromFormat
        ? 'Date input cannot be parsed. Please recheck the value and the "From Format" field.'
        : 'Unrecognized date input. Please specify a format in the "From Format" field.',
    );
  }
  return date[operation === 'add' ? 'add' : 'subtract'](duration, timeUnit).toISOString();
}

export default forEachJob((job) => {
  moment.suppressDeprecationWarnings = true;
  return job.action === 'format' ? format(job) : calculate(job);
});
