// Fits luxon to the guest. Left alone, it would ask Intl for every offset and for the system's locale.
import { IANAZone, Settings } from 'luxon';
import { zoneNamed } from '../zones.js';
import './arithmetic.js';
import './reading.js';
import './writing.js';

IANAZone.isValidZone = (name) => Boolean(name) && zoneNamed(`${name}`) !== null;

IANAZone.prototype.offset = function (time) {
  return this.valid && time >= -8.64e15 && time <= 8.64e15 ? zoneNamed(this.zoneName).offsetAt(time) / 60_000 : NaN;
};

// luxon looks the default zone up by its name on every use.
const defaultZone = Object.getOwnPropertyDescriptor(Settings, 'defaultZone');
let resolvedZone;
Object.defineProperty(Settings, 'defaultZone', {
  get: () => (resolvedZone ??= defaultZone.get()),
  set(zone) {
    resolvedZone = undefined;
    defaultZone.set(zone);
  },
});
