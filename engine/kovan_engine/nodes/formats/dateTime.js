// The Date & Time node from version 2, on luxon.
import { DateTime } from 'luxon';
import moment from 'moment';
import { asTimestamp, revive, toMilliseconds } from './date-values.js';
import { fail, forEachJob } from 'kit/jobs.js';

// moment and Date agree on these, and Date is many times faster. Later days need a check against the month.
const PLAIN_INSTANT = /^\d{4}-\d\d-(?:[01]\d|2[0-8])T[0-2]\d:\d\d:\d\d(?:\.\d{3})?(?:Z|[+-](?:0\d|1[0-3]):[0-5]\d)$/;

const unreadable = () =>
  fail('Invalid date format', 'Give an ISO date or a timestamp, or set the option "From Date Format".');

/** Without a zone to show it in, text keeps the whole hours of an offset east of UTC. */
function zoneOf(text) {
  if (typeof text !== 'string') unreadable();
  const offset = text.split('+')[1];
  return offset === undefined ? 'utc' : `Etc/GMT-${Number(offset.slice(0, 2))}`;
}

function read(given, { zone }, shownIn = zone, format = '') {
  const revived = revive(given);
  if (DateTime.isDateTime(revived)) return revived;
  const value = format ? revived : asTimestamp(revived);
  if (Number.isInteger(value)) return DateTime.fromMillis(toMilliseconds(value), { zone: shownIn ?? 'utc' });
  shownIn ??= zoneOf(value);
  if (format) {
    const date = DateTime.fromFormat(value, format, { zone });
    return date.invalidReason === 'unparsable' ? unreadable() : date.setZone(shownIn);
  }
  const time = (PLAIN_INSTANT.test(value) && Date.parse(value)) || moment(value).valueOf();
  return Number.isNaN(time) ? unreadable() : DateTime.fromMillis(time, { zone: shownIn });
}

const OPERATIONS = {
  getCurrentDate({ options, zone, includeTime }) {
    const name = options.timezone || zone;
    const now = DateTime.now().setZone(name);
    if (!now.isValid) fail(`The timezone ${name} is not valid. Please check the timezone.`);
    return (includeTime ? now : now.startOf('day')).toString();
  },
  addToDate: (job) => read(job.magnitude, job).plus({ [job.timeUnit]: job.duration }).toString(),
  subtractFromDate: (job) => read(job.magnitude, job).minus({ [job.timeUnit]: job.duration }).toString(),
  formatDate(job) {
    if (job.date == null) return job.date;
    const date = read(job.date, job, job.options.timezone ? job.zone : null, job.options.fromFormat);
    return date.toFormat(job.format === 'custom' ? job.customFormat : job.format);
  },
  roundDate(job) {
    const date = read(job.date, job);
    const rounded = job.mode === 'roundUp' ? date.plus({ [job.to]: 1 }).startOf(job.to) : date.startOf(job.toNearest);
    return rounded.toString();
  },
  getTimeBetweenDates(job) {
    const span = read(job.endDate, job).diff(read(job.startDate, job), job.units);
    return job.options.isoString ? span.toString() : span.toObject();
  },
  extractDate: (job) => read(job.date, job).get(job.part === 'week' ? 'weekNumber' : job.part),
};

export default forEachJob((job) => {
  moment.suppressDeprecationWarnings = true;
  return OPERATIONS[job.operation](job);
});
