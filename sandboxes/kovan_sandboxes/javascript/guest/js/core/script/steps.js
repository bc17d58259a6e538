// Runs a script, or each step of a session, as `node file.mjs` would. `kovan_common/scripts.py` describes a step.
import process from 'node:process';
import { inspect } from 'node:util';

import { callHost } from '../host.js';
import { native } from '../native.js';
import { allAnswered, isNeverSettles, requestEncoded } from '../requests.js';
import { WRAPPER_NAME, compile, lineOfSyntaxError, userScripts } from '../user-code.js';
import { AT_LINE, functionBodyOf } from './module-text.js';
import { checkRunning, defineOn, exit, installOutput } from './output.js';
import { toJson, withBytes } from './values.js';

const USER_FRAME = /^ {4}at (?:async )?(?:(.*?) \()?(code(?:-\d+)?):(\d+)/;
const SESSION_GONE = '{"message":"Its sandbox has started again"}';

const linesOfImports = new WeakMap();
let runtime;

/** `given` has `require` and `stripTypes`, and on Node `prepare()` and `putFile(name, size)`. */
export function provideForScripts(given) {
  runtime = given;
}

const atLine = (line) => (error) => {
  if (Object(error) === error) linesOfImports.set(error, line);
  throw error;
};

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
    const place = `${inFile === (file ?? inFile) ? 'script' : 'an earlier step'}:${line}`;
    return !name || name.endsWith(WRAPPER_NAME) || name === '<anonymous>' ? place : `${name} (${place})`;
  });
  if (!shown.length && lineNumber) shown.push(`script:${lineNumber}`);
  const stack = [`${type}: ${message}`, ...shown].join('\n    at ');
  return { type, message, lineNumber: lineNumber || null, stack };
}

/** Node ends when no timer and no request is left. Each runtime tells of that by failing a promise that still waits. */
function* runOutEvents() {
  try {
    yield new Promise(() => {});
  } catch (error) {
    if (!isNeverSettles(error)) throw error;
  }
}

/** Gives the JSON of the step's outcome. */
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
    const run = compile(body, [AT_LINE]);
    file = [...userScripts.keys()].at(-1);
    const value = yield run(atLine);
    yield* runOutEvents();
    if (exit.thrown || process.exitCode) process.exit();
    return toJson({ value: value ?? null });
  } catch (error) {
    if (exit.thrown && !exit.status) return toJson({ value: null });
    return toJson({ error: exit.thrown ? { ...describe(exit.thrown, file), type: 'Exit' } : describe(error, file) });
  } finally {
    process.exitCode = undefined;
  }
}

export function* runScript(first) {
  // This instance is new, so it must not pass for the one that holds a session's variables.
  if (first.resumes) return callHost('failed', Buffer.from(SESSION_GONE), 0);
  installOutput();
  runtime.prepare?.();
  defineOn(globalThis, { require: runtime.require });
  for (let step = first; step; ) {
    const outcome = yield* runStep(step);
    // An answer that comes between two steps is dropped, and the next step would wait for it for ever.
    if (step.session) yield allAnswered();
    step = callHost('script.end', outcome, native.peakMemory());
  }
}
