// `require` and `import()` for user code. The host says whether a name is allowed, and Node's own loaders do the rest.
import { createRequire, isBuiltin } from 'node:module';
import process from 'node:process';
import vm, { Script, constants } from 'node:vm';
import * as luxon from 'luxon';

import { withUserLine } from '../core/errors.js';
import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { loadBundle } from './bundles.js';

const NOT_FOUND = ['MODULE_NOT_FOUND', 'ERR_MODULE_NOT_FOUND'];

let moment;
// BUNDLED_PACKAGES of host/catalogue.py. A package in the library folder wins.
const BUNDLED = { __proto__: null, luxon: () => luxon, moment: () => (moment ??= loadBundle('moment').default) };

/** The file from which `name` is looked up. Throws if user code may not load it. */
function originFor(name) {
  if (typeof name !== 'string') createRequire('/')(name); // for Node's own error
  let origin;
  try {
    origin = callHost('modules.origin', name);
  } catch (error) {
    throw withUserLine(error);
  }
  const isPackage = !(name in BUNDLED || isBuiltin(name));
  if (isPackage) globalThis.process = process;
  if (isPackage || /(?:tls|https|http2)$/.test(name)) require('./network.js').trustOperatorsAuthorities();
  return origin;
}

/** What to give when Node's loader has failed with `error`. */
function withoutPackage(name, error) {
  const isMissing = NOT_FOUND.includes(error?.code) && error.message.split('\n', 1)[0].includes(`'${name}'`);
  if (!isMissing) throw error;
  if (name in BUNDLED) return BUNDLED[name]();
  try {
    callHost('modules.missing', name);
  } catch (explained) {
    throw withUserLine(explained);
  }
}

const loaded = new Map();

export function requireModule(name) {
  if (!loaded.has(name)) {
    const load = createRequire(originFor(name));
    try {
      loaded.set(name, load(name));
    } catch (error) {
      loaded.set(name, withoutPackage(name, error));
    }
  }
  return loaded.get(name);
}

native.importModule = async (name, referrer, attributes) => {
  const options = { filename: originFor(name), importModuleDynamically: constants.USE_MAIN_CONTEXT_DEFAULT_LOADER };
  const load = new Script('(name, options) => import(name, options)', options).runInThisContext();
  try {
    return await load(name, { with: attributes });
  } catch (error) {
    return asModule(withoutPackage(name, error));
  }
};

const asModule = (exported) => moduleOf({ ...exported, default: exported });

export async function moduleOf(exports) {
  const members = Object.entries(exports);
  const module = new vm.SyntheticModule(
    members.map(([name]) => name),
    () => members.forEach((member) => module.setExport(...member)),
  );
  await module.link(() => {});
  await module.evaluate();
  return module;
}
