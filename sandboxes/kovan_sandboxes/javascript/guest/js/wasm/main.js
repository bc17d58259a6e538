// The root of the wasm guest's bundle. Everything that it imports runs once, when the snapshot is made.
import { native } from '../core/native.js';
import './ambient.js';
import './legacy-regexp.js';
import { requireModule } from '../platform/index.js';
import { restoreBuiltIns } from './built-ins.js';

import { provideRequire } from '../core/globals.js';
import { providePrograms } from '../core/program.js';
import { provideForScripts } from '../core/script/steps.js';
import { runTask } from '../core/task.js';
import { runToEnd } from './event-loop.js';
import './last-chance.js';
import programs from './program-table.js'; // the build writes it
import * as forScripts from './scripts.js';
import { reword } from './wording/index.js';

restoreBuiltIns();
// Set after the libraries have loaded, because some take it for a sign of Node.
globalThis['module'] = { exports: {} };

provideRequire(requireModule);
provideForScripts(forScripts);
providePrograms((name) => programs.get(name));
native.setWording(reword);
native.setEntry(() => runToEnd(runTask()));
