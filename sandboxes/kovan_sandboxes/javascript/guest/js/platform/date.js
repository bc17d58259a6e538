// Makes QuickJS's Date behave as V8's: local time, lenient parsing, and the zone's name in its text.
import { current } from '../core/current.js';
import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { parseDate } from './date-parser.js';
import { define } from './define.js';
import { UTC, localZone } from './zones.js';

function minutesWest(time, isWall) {
  const zone = localZone();
  if (zone === UTC && current.policy) native.keepUtc();
  return -(isWall ? zone.offsetAtWall(time) : zone.offsetAt(time)) / 60_000;
}

native.setDateHooks(minutesWest, parseDate);

const { getTime, toString, toTimeString } = Date.prototype;

function withZoneName(date, text) {
  const time = getTime.call(date);
  if (Number.isNaN(time)) return text;
  const zone = localZone();
  return `${text} (${zone === UTC ? 'Coordinated Universal Time' : callHost('intl.zoneName', zone.name, time)})`;
}

define(Date.prototype, {
  toString() {
    return withZoneName(this, toString.call(this));
  },
  toTimeString() {
    return withZoneName(this, toTimeString.call(this));
  },
});
