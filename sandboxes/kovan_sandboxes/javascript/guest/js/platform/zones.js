// Time zones. The host gives a zone's offsets for some years at a time, and the task keeps them.
import { current } from '../core/current.js';
import { callHost } from '../core/host.js';

const SPAN_MS = 2 ** 39; // about 17 years, as in host/zones.py
export const DAY_MS = 86_400_000;

class Zone {
  #spans = new Map();
  // The last stretch of time that was asked about, in which the offset does not change.
  #from = 0;
  #until = 0;
  #offset = 0;

  constructor(name) {
    this.name = name;
  }

  /** [start, offset, start, offset, ...] in milliseconds, or null if there is no such zone. */
  spanAround(time) {
    const index = Math.floor(time / SPAN_MS);
    let span = this.#spans.get(index);
    if (span === undefined) this.#spans.set(index, (span = callHost('zones.offsets', this.name, index)));
    return span;
  }

  /** Milliseconds east of UTC at an instant. */
  offsetAt(time) {
    if (time >= this.#from && time < this.#until) return this.#offset;
    const span = this.spanAround(time);
    let at = 0;
    for (let step = 2 ** (31 - Math.clz32(span.length)); step >= 2; step >>= 1) if (span[at + step] <= time) at += step;
    this.#from = span[at];
    this.#until = span[at + 2] ?? span[0] + SPAN_MS;
    return (this.#offset = span[at + 1]);
  }

  /** The same for a time on the wall clock. One that is skipped or repeated takes the offset before the change. */
  offsetAtWall(wall) {
    const before = this.offsetAt(wall - DAY_MS);
    if (this.offsetAt(wall - before) === before) return before;
    const after = this.offsetAt(wall + DAY_MS);
    return this.offsetAt(wall - after) === after ? after : before;
  }
}

export const UTC = { name: 'UTC', offsetAt: () => 0, offsetAtWall: () => 0 };

const zones = new Map(['UTC', 'utc', 'Etc/UTC'].map((name) => [name, UTC]));
const { now } = Date;

/** The zone of this name, in any letter case, or null. */
export function zoneNamed(name) {
  let zone = zones.get(name);
  if (zone === undefined) {
    zone = new Zone(name);
    zones.set(name, (zone = zone.spanAround(now()) && zone));
  }
  return zone;
}

/** The zone of `Date`. As in Node, it is UTC if its name is unknown. While the guest is built there is no policy. */
export const localZone = () => (current.policy && zoneNamed(current.policy.process_timezone)) || UTC;
