// The engine's programs. On Node each is a bundle of its own, so that a task compiles only the libraries that it uses.
import process from 'node:process';
import * as luxon from 'luxon';

import * as overlay from '../core/data/overlay.js';
import * as errors from '../core/errors.js';
import { loadBundle } from './bundles.js';
import programNames from './program-names.js'; // the build writes it

// What programs import from outside their bundles, besides Node's own modules.
const IMPORTS = {
  __proto__: null,
  luxon: () => luxon,
  'guest/core/data/overlay.js': () => overlay,
  'guest/core/errors.js': () => errors,
  'guest/modules/abort-controller.cjs': () => globalThis,
  'guest/modules/crypto/hashes.js': () => require('node:crypto'),
  'guest/platform/buffer.js': () => require('node:buffer'),
  'guest/platform/node-errors.js': () => ({ UNAVAILABLE: 'ERR_FEATURE_UNAVAILABLE_ON_PLATFORM' }),
};

export function programNamed(name) {
  if (!programNames.includes(name)) return undefined;
  const { version, versions, platform, nextTick } = process;
  return loadBundle(`program-${name}`, {
    require: (wanted) => IMPORTS[wanted]?.() ?? require(wanted),
    // As plain as the one in wasm, so that libraries take the same paths, and look for no files or addons.
    process: { version, versions, platform, nextTick, argv: [], env: {}, cwd: () => '/' },
  }).default;
}
