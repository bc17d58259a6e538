// The ways to run a task. Each gives the task's result or throws.
import { current } from './current.js';
import { firstIndex, mainCopy, useRealInput } from './data/input.js';
import { describeError } from './errors.js';
import { runUntilSettled } from './event-loop.js';
import { installGlobals, moveTo } from './globals.js';
import { native } from './native.js';
import { runProgram } from './program.js';
import { compile } from './user-code.js';

const failedItem = (error) => ({ json: { error: describeError(error).message } });

/** The user's function, and whether it needs the time at which it starts. */
function prepare({ code, nodeMode, additionalProperties }, realName) {
  installGlobals(nodeMode);
  Object.assign(globalThis, additionalProperties);
  const run = compile(code);
  useRealInput(native.usesGlobal(run, realName) || code.includes(`this.${realName}`));
  return { run, readsClock: code.includes('$now') || code.includes('$today') };
}

function runOnceForAllItems(settings) {
  try {
    const { run, readsClock } = prepare(settings, 'items');
    if (readsClock) current.startedAt = Date.now();
    const result = runUntilSettled(run());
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

function runOnceForEachItem(settings) {
  current.copies = 'renewed';
  let run, readsClock;
  try {
    ({ run, readsClock } = prepare(settings, 'item'));
  } catch (syntaxError) {
    run = () => Promise.reject(syntaxError);
  }
  const results = [];
  const start = firstIndex();
  for (let index = start, end = start + mainCopy().all().length; index < end; index++) {
    moveTo(index);
    if (readsClock) current.startedAt = Date.now();
    try {
      const result = runUntilSettled(run());
      if (result) results.push(asItem(result, index));
    } catch (error) {
      if (!settings.continueOnFail) throw error;
      results.push({ ...failedItem(error), pairedItem: { item: index } });
    }
  }
  return results;
}

function runCode({ code, additionalProperties }) {
  Object.assign(globalThis, additionalProperties);
  return runUntilSettled(compile(code)());
}

export const MODES = new Map(Object.entries({ runOnceForAllItems, runOnceForEachItem, runCode, program: runProgram }));
