// Runs a script, or each step of a session, as `node file.mjs` would. `kovan_common/scripts.py` describes a step.
import process from 'node:process';
import { inspect } from 'node:util';

import { callHost } from '../host.js';
import { native } from '../native.js';
import { UNTIL_IDLE, allAnswered, awaitsAnswers, isNeverSettles, requestEncoded } from '../requests.js';
import { WRAPPER_NAME, compile, lineOfSyntaxError, userScripts } from '../user-code.js';
import { PARAMETERS, functionBodyOf } from './module-text.js';
import { announceExit, checkRunning, defineOn, exit, installOutput } from './output.js';
import { cancelTimers, trackTimers } from './timers.js';
import { toJson, withBytes } from './values.js';

const USER_FRAME = /^ {4}at (?:async )?(?:(.*?) \()?(code(?:-\d+)?|\.\/[^:]+):(\d+)/;
const SESSION_GONE = '{"message":"Its sandbox has started again"}';

const linesOfImports = new WeakMap();
let runtime, meta;

/** `given` has `prepare`, `require` and `stripTypes`, and on Node `putFile(name, size)`. */
export function provideForScripts(given) {
  runtime = given;
}

const atLine = (line) => (error) => {
  if (Object(error) === error) linesOfImports.set(error, line);
  throw error;
};

const exported = (name, specifier) => (module) => {
  if (name in module) return [module[name]];
  throw new SyntaxError(`The requested module '${specifier}' does not provide an export named '${name}'`);
};

const exportedOrNot = (name) => (module) => [module[name]];

function importMeta() {
  const dirname = process.cwd();
  const filename = `${dirname.replace(/\/$/, '')}/script.mjs`;
  return { __proto__: null, dirname, filename, main: true, url: `file://${encodeURI(filename)}` };
}

const toolNamed = (name) =>
  async function (...values) {
    checkRunning();
    const failure = new Error(); // made now, so that its stack has the caller's line
    const asked = requestEncoded('script.tool', toJson([name, values, {}]));
    try {
      return withBytes((await asked) ?? null);
    } catch ({ message, type }) {
      throw Object.assign(failure, { name: 'ToolError', message, type, tool: name });
    }
  };

function describe(thrown, file) {
  const isError = typeof thrown?.message === 'string';
  const isOwnClass = isError && thrown.name === 'Error' && thrown.constructor?.name;
  const type = isError ? String(isOwnClass || thrown.name || 'Error') : typeof thrown;
  const text = isError ? thrown.message : typeof thrown === 'string' ? thrown : inspect(thrown);
  const parsedLine = thrown instanceof SyntaxError ? thrown.loc?.line : undefined;
  const message = parsedLine ? text.replace(/ \(\d+:\d+\)$/, '') : text;
  const rows = typeof thrown?.stack === 'string' ? thrown.stack.split('\n') : [];
  const frames = rows.map((row) => USER_FRAME.exec(row)).filter(Boolean);
  const ownLine = Number(frames.find((frame) => frame[2] === file)?.[3]);
  const lineNumber = parsedLine || linesOfImports.get(thrown) || ownLine || (isError && lineOfSyntaxError(thrown));
  const shown = frames.map(([, name, inFile, line]) => {
    const step = inFile === (file ?? inFile) ? 'script' : 'an earlier step';
    const place = `${inFile.startsWith('./') ? inFile : step}:${line}`;
    return !name || name.endsWith(WRAPPER_NAME) || name === '<anonymous>' ? place : `${name} (${place})`;
  });
  if (!shown.length && lineNumber) shown.push(`script:${lineNumber}`);
  const stack = [`${type}: ${message}`, ...shown].join('\n    at ');
  return { type, message, lineNumber: lineNumber || null, stack };
}

/** Node ends when no timer and no request is left. Each runtime tells of that by failing a promise that still waits. */
function* runOutEvents() {
  try {
    yield UNTIL_IDLE;
  } catch (error) {
    if (!isNeverSettles(error)) throw error;
  }
}

/** Lets a failed step's tool calls and promises come to rest, so that none of them is taken for the next step's. */
function* settle() {
  for (;;) {
    try {
      // An answer that comes between two steps is dropped, and the next step would wait for it for ever.
      do {
        cancelTimers();
        yield allAnswered().then(() => new Promise((resolve) => setImmediate(resolve)));
      } while (awaitsAnswers());
      return cancelTimers();
    } catch {
      // The step has its error already.
    }
  }
}

/** Gives the JSON of the step's outcome, and whether it ran until nothing was left to do. */
function* runStep({ code, language, inputs, tools, files, session }) {
  let file;
  try {
    Object.assign(exit, { thrown: undefined, status: 0 });
    for (const [name, size] of Object.entries(files)) runtime.putFile(name, size);
    callHost('script.begin');
    defineOn(globalThis, withBytes({ ...inputs }));
    defineOn(globalThis, Object.fromEntries(tools.map((name) => [name, toolNamed(name)])));
    const text = language === 'typescript' ? runtime.stripTypes(code, session) : code;
    const { body, globals } = functionBodyOf(text, session);
    for (const name of globals) defineOn(globalThis, { [name]: globalThis[name] });
    const run = compile(body, PARAMETERS);
    file = [...userScripts.keys()].at(-1);
    // A session keeps TypeScript's unused imports, and some of those are only types.
    const value = yield run(atLine, language === 'typescript' && session ? exportedOrNot : exported, meta);
    yield* runOutEvents();
    if (exit.thrown || process.exitCode) process.exit();
    if (!session) announceExit(0);
    return [toJson({ value: value ?? null }), true];
  } catch (error) {
    if (exit.thrown && !exit.status) return [toJson({ value: null }), false];
    const described = exit.thrown ? { ...describe(exit.thrown, file), type: 'Exit' } : describe(error, file);
    return [toJson({ error: described }), false];
  } finally {
    process.exitCode = undefined;
  }
}

export function* runScript(first) {
  // This instance is new, so it must not pass for the one that holds a session's variables.
  if (first.resumes) return callHost('failed', Buffer.from(SESSION_GONE), 0);
  installOutput();
  runtime.prepare();
  meta = importMeta();
  if (first.session) trackTimers();
  defineOn(globalThis, { require: runtime.require });
  for (let step = first; step; ) {
    const [outcome, endedByItself] = yield* runStep(step);
    if (step.session && !endedByItself) yield* settle();
    step = callHost('script.end', outcome, native.peakMemory());
  }
}
