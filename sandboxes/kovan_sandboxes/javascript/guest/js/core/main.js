// The bundle's root. Everything that it imports runs once, when the snapshot is made.
import { native } from './native.js';
import './ambient.js';
import './legacy-regexp.js';
import '../platform/index.js';
import { restoreBuiltIns } from './built-ins.js';

import { startTask } from './current.js';
import { withStoredData } from './data/stored.js';
import { describeError } from './errors.js';
import { callHost } from './host.js';
import { MODES } from './modes.js';
import { reword } from './wording/index.js';

restoreBuiltIns();
// Set after the libraries have loaded, because some take it for a sign of Node.
globalThis['module'] = { exports: {} };

function runTask() {
  const [settings, policy] = callHost('task');
  try {
    startTask(settings, policy);
    const run = MODES.get(settings.nodeMode);
    if (!run) throw new Error(`The JavaScript sandbox has no mode named "${settings.nodeMode}"`);
    if (!settings.code) throw new Error('No code to execute');
    callHost('done', native.encode(withStoredData(run(settings))), native.peakMemory());
  } catch (error) {
    callHost('failed', native.encode(describeError(error)), native.peakMemory());
  }
}

native.setWording(reword);
native.setEntry(runTask);
