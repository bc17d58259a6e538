// One task, from its settings to its result. `core/` is all that wasm and Node share, and knows neither.
//
// A runtime provides `native` (native.js), `require` (globals.js) and the programs (program.js), and drives `runTask`.
// That is a generator, which yields each promise that it waits for: wasm waits by blocking, and Node cannot.
import { stopClock } from './clock.js';
import { startTask } from './current.js';
import { withStoredData } from './data/stored.js';
import { describeError } from './errors.js';
import { callHost } from './host.js';
import { MODES } from './modes.js';
import { native } from './native.js';
import { runScript } from './script/steps.js';

export function* runTask() {
  const [settings, policy] = callHost('task');
  try {
    startTask(settings, policy);
    if (settings.stoppedClock !== undefined) stopClock(settings.stoppedClock);
    if (settings.nodeMode === 'script') return yield* runScript(settings);
    const run = MODES.get(settings.nodeMode);
    if (!run) throw new Error(`The JavaScript sandbox has no mode named "${settings.nodeMode}"`);
    if (!settings.code) throw new Error('No code to execute');
    callHost('done', native.encode(withStoredData(yield* run(settings))), native.peakMemory());
  } catch (error) {
    callHost('failed', native.encode(describeError(error)), native.peakMemory());
  }
}
