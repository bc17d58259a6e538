// Loads packages ahead of the tasks that name them, for a snapshot (package_snapshots.py).
//
// A task must not be able to tell. So what is loaded ahead is a *unit*: a file with all that it loads, if that reads no
// clock and no random number, changes no built-in, and uses no file that was loaded before it. Most packages are one
// unit. Units stay out of the cache until the task asks for one, and it gets one only if loading it then would have
// given the same. All other files run in the task, as they would without a snapshot.
import { current } from '../../core/current.js';
import { callHost } from '../../core/host.js';
import { native } from '../../core/native.js';
import { msToNextTimer } from '../../wasm/timers.js';
import { localZone } from '../zones.js';
import { BUILT_IN } from './built-in.js';
import { cache, hooks, load, read, readAhead } from './loader.js';

const HAVE_HIDDEN_STATE = ['luxon', 'moment'];

const isObject = (value) => Object(value) === value;
const valuesOf = (owner) => Object.values(Object.getOwnPropertyDescriptors(owner)).map(({ value }) => value);

function sharedObjects() {
  const modules = Object.values(BUILT_IN);
  const named = [...valuesOf(globalThis), ...modules, process.env, process.versions].filter(isObject);
  const prototypes = [...named, ...modules.flatMap(valuesOf)].map((value) => value?.prototype);
  return [...new Set([...named, ...prototypes.filter(isObject)])];
}

const { process } = BUILT_IN;
let shared;

/** A text that stays the same while nothing outside the loading files is read or changed. */
const surroundings = () =>
  `${callHost('outsideReads')} ${native.progress()} ${native.fingerprint(shared)} ${msToNextTimer() === null}`;

// `fingerprint` overlooks these.
const privateGlobals = () => Object.getOwnPropertyNames(globalThis).filter((name) => name.startsWith('__'));

/** Loads these files as a task would. Gives the largest units among all that it loaded, and the files of no unit. */
function survey(ids) {
  const positions = new Map();
  let parent = { earliest: 0, units: [], others: [] };
  const found = parent;
  hooks.load = (id, loadNow) => {
    if (id in BUILT_IN || id in cache) {
      const position = HAVE_HIDDEN_STATE.includes(id) ? -1 : positions.get(id);
      if (position < parent.earliest) parent.earliest = position;
      return loadNow(id);
    }
    const [outer, position, before] = [parent, positions.size, surroundings()];
    const own = (parent = { earliest: position, units: [], others: [] });
    positions.set(id, position);
    let isUnit = false;
    try {
      const module = loadNow(id);
      own.others.push(id);
      isUnit = own.earliest === position && surroundings() === before && !(module.end && native.isPending(module.end));
      return module;
    } finally {
      parent = outer;
      outer.earliest = Math.min(outer.earliest, own.earliest);
      outer.units.push(...(isUnit ? [id] : own.units));
      if (!isUnit) outer.others.push(...own.others);
    }
  };
  for (const id of ids) {
    try {
      load(id);
    } catch {
      // The task will meet this error itself, if it gets that far.
    }
  }
  return [found.units, found.others];
}

/** Takes these properties away from `owner`, and gives an object that has them. */
function detach(owner, names) {
  const detached = Object.create(null);
  for (const name of names) {
    Object.defineProperty(detached, name, Object.getOwnPropertyDescriptor(owner, name));
    delete owner[name];
  }
  return detached;
}

/** False if the units did not load as they had in the survey. */
function loadAhead(unitIds, otherIds) {
  const units = new Map();
  const [before, knownGlobals] = [surroundings(), privateGlobals()];
  for (const id of unitIds) {
    load(id);
    const added = privateGlobals().filter((name) => !knownGlobals.includes(name));
    const globals = Object.getOwnPropertyDescriptors(detach(globalThis, added));
    const fileIds = Object.keys(cache);
    units.set(id, { fileIds, files: detach(cache, fileIds), globals });
  }
  for (const id of otherIds) readAhead.set(id, read(id));
  supply(units, native.fingerprint(shared));
  return surroundings() === before;
}

function supply(units, fingerprint) {
  const isUsable = ({ fileIds, globals }) =>
    !fileIds.some((id) => id in cache) &&
    !Object.keys(globals).some((name) => name in globalThis) &&
    native.fingerprint(shared) === fingerprint;

  hooks.load = (id, loadNow) => {
    const unit = units.get(id);
    if (units.delete(id) && isUsable(unit)) {
      Object.assign(cache, unit.files);
      Object.defineProperties(globalThis, unit.globals);
    }
    return loadNow(id);
  };
}

native.setPreloadEntry(() => {
  const [policy, step, ...values] = callHost('step');
  current.policy = policy;
  localZone(); // which reads the clock the first time
  shared = sharedObjects();
  callHost('result', { survey, loadAhead }[step](...values));
});
