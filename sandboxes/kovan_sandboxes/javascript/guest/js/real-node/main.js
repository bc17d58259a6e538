// The root of Node's bundle. `kovan_sandboxes/node/` starts it, confined, and answers its host calls.
//
// What it imports is in the start-up snapshot, from which Node also starts each worker thread. Node 24 aborts when a
// thread loads its streams and the snapshot has them already. So `net` is loaded later, and `v8`, which has them, never.
import { noteIdleMemory } from './native.js';

import process from 'node:process';

import { console } from '../core/console.js';
import { current, onTaskStart } from '../core/current.js';
import { provideRequire } from '../core/globals.js';
import { providePrograms } from '../core/program.js';
import { provideForScripts } from '../core/script/steps.js';
import { runTask } from '../core/task.js';
import { inInputCallback, runToEnd } from './event-loop.js';
import { fetchWith } from './fetch.js';
import { requireModule } from './modules.js';
import { offerNewerBuiltIns } from './older-versions.js';
import { programNamed } from './programs.js';
import * as forScripts from './scripts.js';

provideRequire(requireModule);
provideForScripts(forScripts);
providePrograms(programNamed);
onTaskStart(() => (process.env.TZ = current.policy.process_timezone));

function start() {
  if (process.env.KOVAN_TRIAL) return; // node/snapshot.py tries a new snapshot
  // A terminal or a service manager signals the runner's whole group, and tasks must outlast that while it drains.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
  offerNewerBuiltIns();
  require('./network.js');
  // As in n8n, user code has no `process`. Packages get it back (modules.js).
  delete globalThis.process;
  Object.assign(globalThis, { console, fetch: fetchWith(fetch), module: { exports: {} } });
  inInputCallback(() => {
    noteIdleMemory();
    runToEnd(runTask());
  });
}

if (process.env.KOVAN_SNAPSHOT) globalThis.start = start; // for bundles/resume.js
else start();
