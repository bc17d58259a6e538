// A Code node's globals. They are inherited by the global object, so that one step gives a task the set for its mode.
import { current } from './current.js';
import { firstIndex, real } from './data/input.js';
import { helpers } from './helpers.js';
import { names } from './names.js';

const overwritten = [];
let items;

function overwrite(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, enumerable: true, configurable: true });
  overwritten.push(name);
}

function globalsOf(source) {
  const descriptors = { ...Object.getOwnPropertyDescriptors(names), ...Object.getOwnPropertyDescriptors(source) };
  for (const [name, descriptor] of Object.entries(descriptors)) {
    if (descriptor.get) descriptor.set = (value) => overwrite(name, value);
  }
  return Object.assign(Object.defineProperties({}, descriptors), { helpers });
}

const GLOBALS = {
  program: globalsOf({}),
  runOnceForAllItems: globalsOf({
    get items() {
      // A list of its own, so that sorting or shortening it leaves `$input` as it came.
      return (items ??= real.all().slice());
    },
  }),
  runOnceForEachItem: globalsOf({
    get item() {
      return real.at(current.index - firstIndex());
    },
  }),
};

export function provideRequire(require) {
  for (const globals of Object.values(GLOBALS)) globals.require = require;
}

export function installGlobals(mode) {
  Object.setPrototypeOf(globalThis, GLOBALS[mode]);
}

export function globalNames() {
  const all = [globalThis, ...Object.values(GLOBALS)].flatMap((source) => Object.getOwnPropertyNames(source));
  return [...new Set(all)].sort();
}

/** Makes the item with this index the current one. */
export function moveTo(index) {
  current.index = index;
  current.memo = undefined;
  while (overwritten.length) delete globalThis[overwritten.pop()];
}

// The first change of prototype copies the global object's shape. Done here, no task pays for it.
installGlobals('program');
Object.setPrototypeOf(globalThis, Object.prototype);
