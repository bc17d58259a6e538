// Runs a program: kovan's own JavaScript, from beside one of the engine's nodes or from `../programs`.
import { current } from './current.js';
import { real, useRealInput } from './data/input.js';
import { ask, facts } from './data/view.js';
import { describeError } from './errors.js';
import { installGlobals, moveTo } from './globals.js';
import { names } from './names.js';
import { compile } from './user-code.js';

const task = {
  get items() {
    return real.all();
  },
  get count() {
    return real.length();
  },
  get facts() {
    return facts();
  },
  ask: (query) => ask(...query),
  moveTo,
  names,
  installGlobals: () => installGlobals('program'),
  compile,
  describeError,
};

let programNamed;

export function providePrograms(find) {
  programNamed = find;
}

export function* runProgram({ code, additionalProperties }) {
  const program = programNamed(code);
  if (!program) throw new Error(`The JavaScript sandbox has no program named "${code}"`);
  current.copies = 'shared';
  useRealInput(false);
  return yield Promise.resolve(program(additionalProperties, task));
}
