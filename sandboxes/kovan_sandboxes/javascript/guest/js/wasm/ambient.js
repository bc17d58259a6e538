// The globals that libraries expect to find as they load.
import { console } from '../core/console.js';
import { timers } from './timers.js';

const ambient = { ...timers, console, global: globalThis };

for (const [name, value] of Object.entries(ambient)) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}
