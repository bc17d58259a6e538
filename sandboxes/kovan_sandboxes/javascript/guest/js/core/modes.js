// The ways to run a task. Each yields the promises that it waits for, and returns the task's result or throws.
import { current } from './current.js';
import { firstIndex, mainCopy, useRealInput, viewAt } from './data/input.js';
import { blameItem, describeError } from './errors.js';
import { installGlobals, moveTo } from './globals.js';
import { native } from './native.js';
import { runProgram } from './program.js';
import { compile } from './user-code.js';

const failedItem = (error) => ({ json: { error: describeError(error).message } });

// Assigning `undefined` removes a key from a view. Plain objects do as well for code that could not tell.
const seesDeletedKeys = (code) => /[^=!]=\s*undefined\b/.test(code) && /keys|entries|values|hasOwn|\bin\b/.test(code);

/** Gives a function that starts the code for the current item. */
function prepare({ code, nodeMode, additionalProperties }, realName) {
  installGlobals(nodeMode);
  Object.assign(globalThis, additionalProperties);
  const run = compile(code);
  useRealInput(native.usesGlobal(run, realName) || code.includes(`this.${realName}`) || seesDeletedKeys(code));
  const readsClock = code.includes('$now') || code.includes('$today');
  const readsJson = code.includes('$json');
  return () => {
    // These two are fixed before the code can wait, or reorder its input.
    if (readsClock) current.startedAt = Date.now();
    if (readsJson) current.json = viewAt(current, current.index)?.json;
    return run();
  };
}

function* runOnceForAllItems(settings) {
  try {
    const result = yield prepare(settings, 'items')();
    return result === null ? [] : result;
  } catch (error) {
    if (settings.continueOnFail) return [failedItem(error)];
    throw error;
  }
}

function asItem(result, index) {
  const pairedItem = { item: index };
  if (typeof result !== 'object') return { json: result, pairedItem };
  const json = 'json' in result ? result.json : 'binary' in result ? {} : result;
  return result.binary ? { json, pairedItem, binary: result.binary } : { json, pairedItem };
}

function* runOnceForEachItem(settings) {
  current.copies = 'renewed';
  let run;
  let compiles = true;
  try {
    run = prepare(settings, 'item');
  } catch (syntaxError) {
    compiles = false;
    run = () => {
      throw syntaxError;
    };
  }
  const results = [];
  const start = firstIndex();
  for (let index = start, end = start + mainCopy().all().length; index < end; index++) {
    moveTo(index);
    try {
      const result = yield run();
      if (result) results.push(asItem(result, index));
    } catch (error) {
      if (!settings.continueOnFail) throw compiles ? blameItem(error, index) : error;
      results.push({ ...failedItem(error), pairedItem: { item: index } });
    }
  }
  return results;
}

function* runCode({ code, additionalProperties }) {
  Object.assign(globalThis, additionalProperties);
  return yield compile(code)();
}

export const MODES = new Map(Object.entries({ runOnceForAllItems, runOnceForEachItem, runCode, program: runProgram }));
