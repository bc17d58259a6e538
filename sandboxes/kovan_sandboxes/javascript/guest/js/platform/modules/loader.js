// `require` and `import`. The host decides what a name means and whether it is allowed (host/packages.py).
import { withUserLine } from '../../core/errors.js';
import { callHost } from '../../core/host.js';
import { native } from '../../core/native.js';
import { process } from '../../modules/inject-process.js';
import { UNAVAILABLE, checkString, coded, isStandIn, lacking, needsNode, poisoned } from '../node-errors.js';
import { BUILT_IN } from './built-in.js';

/** Each file that has begun to load, by its id. An ES module's entry has a `handle`. */
export const cache = Object.create(null);

/** Files whose bytecode was read ahead of the task, and has not run. */
export const readAhead = new Map();
export const read = (id) => native.readBytecode(callModules('modules.load', id));

function callModules(...request) {
  try {
    return callHost(...request);
  } catch (error) {
    throw error.code === UNAVAILABLE ? needsNode(error.message) : error;
  }
}

/** `preload.js` sets `load`, to watch the loading of files or to supply them. */
export const hooks = { load: (id, load) => load(id) };

export const load = (id) => hooks.load(id, loadNow);

function loadNow(id) {
  if (id in BUILT_IN) return { id, exports: BUILT_IN[id] };
  if (id in cache) return cache[id];
  const code = readAhead.get(id) ?? read(id);
  readAhead.delete(id);
  return code.handle ? loadEsModule(id, code) : loadCommonJs(id, code);
}

const folderOf = (id) => id.slice(0, id.lastIndexOf('/'));

function loadCommonJs(id, [knownIds, wrapped]) {
  const require = requireFor(id, knownIds);
  // It is cached before it runs, so that a cycle gets the exports made so far.
  const module = (cache[id] = { id, filename: id, path: folderOf(id), exports: {}, loaded: false, require });
  try {
    wrapped(process).call(module.exports, module.exports, require, module, id, module.path);
  } catch (error) {
    delete cache[id];
    throw error;
  }
  module.loaded = true;
  return module;
}

function requireFor(id, knownIds = {}) {
  const resolve = (name) =>
    Object.hasOwn(knownIds, name) ? knownIds[name] : callHost('modules.resolve', checkString('id', name), id);
  return Object.assign((name) => required(() => loadForPackage(name, resolve)), { cache, resolve });
}

BUILT_IN.module.createRequire = (url) => requireFor(`${url}`.replace(/^file:\/\//, ''));

/** Packages often load `fs` or `http` for a feature that the user never calls. That fails only when it is used. */
function loadForPackage(name, resolve) {
  let id;
  try {
    id = resolve(name);
  } catch (error) {
    if (error.code !== UNAVAILABLE) throw error;
    return { id: name, exports: poisoned(error.message) };
  }
  return load(id);
}

// ES modules that import each other can run only together, once all are linked. They wait here until then, and each
// knows the first of the waiting ones that it leads to (as in Tarjan's search for strongly connected components).
const waiting = [];
let waitedBeforeRequire = 0;

function checkNoCycleThroughRequire(module) {
  if (module.leadsTo < waitedBeforeRequire) {
    throw coded(Error, 'ERR_REQUIRE_CYCLE_MODULE', `Cannot require() ES Module ${module.id} in a cycle.`);
  }
}

function loadEsModule(id, { handle, meta, imports }) {
  const resolve = (name) => callHost('modules.resolve', name, id, 'import');
  const resolveUrl = (name) => resolve(`${name}`).replace(/^\/?/, (slash) => (slash ? 'file:///' : 'node:'));
  Object.assign(meta, { dirname: folderOf(id), filename: id, main: false, resolve: resolveUrl, url: `file://${id}` });

  const position = waiting.length;
  const module = (cache[id] = { id, handle, leadsTo: position });
  waiting.push(module);
  try {
    imports.forEach(([name, ...taken], index) => {
      const imported = loadForPackage(name, resolve);
      checkNoCycleThroughRequire(imported);
      if (imported.leadsTo < module.leadsTo) module.leadsTo = imported.leadsTo;
      native.linkModule(handle, index, imported.handle ?? asEsModule(imported, taken));
    });
    if (module.leadsTo < position) return module;
    const end = native.runModule(handle);
    if (!native.isPending(end)) native.outcome(end);
    for (const member of waiting.splice(position)) Object.assign(member, { end, leadsTo: undefined });
    return module;
  } catch (error) {
    for (const member of waiting.splice(position)) delete cache[member.id];
    throw error;
  }
}

/** The handle of an ES module that stands for any other kind, and has at least the names that an importer takes. */
function asEsModule({ id, exports }, taken) {
  const values = { __proto__: null };
  if (Object(exports) === exports && !id.endsWith('.json')) {
    for (const name of taken.includes('*') ? [...Object.keys(exports), ...taken] : taken) {
      if (name === '*') continue;
      if (name in exports || isStandIn(exports)) values[name] = exports[name];
      else if (id in BUILT_IN) values[name] = lacking(`${id}.${name}`);
    }
  }
  values.default = exports;
  return native.moduleFrom(id, values);
}

/** What `require` gives for the module that `find` loads. */
function required(find) {
  const outer = waitedBeforeRequire;
  waitedBeforeRequire = waiting.length;
  try {
    const module = find();
    checkNoCycleThroughRequire(module);
    return module.handle ? (module.exports ??= requiredNamespace(module)) : module.exports;
  } finally {
    waitedBeforeRequire = outer;
  }
}

function requiredNamespace({ id, handle, end }) {
  if (native.isPending(end)) {
    const message = `require() cannot load ${id.slice(1)}, which has a top-level await. Use import() instead.`;
    throw coded(Error, 'ERR_REQUIRE_ASYNC_MODULE', message);
  }
  native.outcome(end);
  const namespace = native.namespaceOf(handle);
  if ('module.exports' in namespace) return namespace['module.exports'];
  if (!('default' in namespace) || '__esModule' in namespace) return namespace;
  // By this mark, code that was converted to CommonJS knows to take `default`.
  const marked = Object.create(null, { [Symbol.toStringTag]: { value: 'Module' } });
  for (const name of [...Object.keys(namespace), '__esModule'].sort()) {
    Object.defineProperty(marked, name, { enumerable: true, get: () => name === '__esModule' || namespace[name] });
  }
  return Object.preventExtensions(marked);
}

const idsOfUsersNames = { require: new Map(), import: new Map() };

function loadForUser(name, way) {
  const ids = idsOfUsersNames[way];
  if (!ids.has(name)) {
    try {
      ids.set(name, callModules('modules.resolve', checkString('id', name), null, way));
    } catch (error) {
      throw withUserLine(error);
    }
  }
  try {
    return load(ids.get(name));
  } catch (error) {
    callHost('needsNode'); // whatever kept the package from loading, Node may have it
    throw error;
  }
}

export const requireModule = (name) => required(() => loadForUser(name, 'require'));

const handlesOfOthers = new Map();

async function importModule(name, importer) {
  const module = importer.startsWith('/')
    ? loadForPackage(name, () => callHost('modules.resolve', name, importer, 'import'))
    : loadForUser(name, 'import');
  if (isStandIn(module.exports)) return module.exports;
  if (!module.handle && !handlesOfOthers.has(module.id)) handlesOfOthers.set(module.id, asEsModule(module, ['*']));
  await module.end;
  return native.namespaceOf(module.handle ?? handlesOfOthers.get(module.id));
}

native.setImportHook((name, importer, { resolve, reject }) => void importModule(name, importer).then(resolve, reject));
