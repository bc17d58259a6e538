// Reports a thrown value as n8n's runner does.
import { WRAPPER_NAME, lineOfSyntaxError } from './user-code.js';

// V8 leaves out the name and the brackets of an anonymous function.
const FRAME = /^ {4}at (?:async )?(?:(.*?) \()?(.*?)(?::(\d+):\d+)?\)?$/;
const BUILT_IN_FILE = /^(?:native$|<anonymous>$|index \d)/;
const OWN_FILE = /^(?:kovan$|node:)/;
const USER_FILE = /^code(?:-\d+)?$/;
const UNNAMED = [undefined, '<anonymous>', '<eval>'];
const HEADER = /^(\S.*?): (.+)$/m;

const countedAsUsers = new WeakSet();
const misuses = new WeakSet();
const explanations = new WeakMap();

/** Errors from kovan's own code, its libraries and Node get no line number, unless they pass through here. */
export function withUserLine(error) {
  countedAsUsers.add(error);
  return error;
}

/** Leaves a failure as code can catch it. If code does not, it is reported with `cause` and the line of `site`. */
export function explained(failure, cause, site) {
  if (Object(failure) === failure) explanations.set(failure, { cause, site });
  return failure;
}

/** Code can throw any value, and the same one twice, so the item's index travels beside it. */
class ItemFailure {
  constructor(thrown, itemIndex) {
    this.thrown = thrown;
    this.itemIndex = itemIndex;
  }
}

export const blameItem = (thrown, itemIndex) => new ItemFailure(thrown, itemIndex);

/** Gives `{message, description, lineNumber?, stack?, context?}`. n8n's editor shows `context.itemIndex`. */
export function describeError(thrown) {
  if (thrown instanceof ItemFailure) {
    return { ...describeError(thrown.thrown), context: { itemIndex: thrown.itemIndex } };
  }
  const explanation = explanations.get(thrown);
  if (!explanation) return describeThrown(thrown);
  const { lineNumber } = describeThrown(withUserLine(explanation.site));
  const description = lineNumber ? `${explanation.cause} [line ${lineNumber}]` : explanation.cause;
  return thrown.message ? { ...describeThrown(thrown), description, lineNumber } : { message: description, lineNumber };
}

function describeThrown(thrown) {
  if (typeof thrown?.message !== 'string') return { message: asJson(thrown) ?? 'Unknown error', description: null };
  const stack = typeof thrown.stack === 'string' ? thrown.stack : '';
  const [header] = stack.split(/\n\s+at /, 1);
  const frames = stack
    .slice(header.length)
    .split('\n')
    .map((row) => FRAME.exec(row))
    .filter(Boolean);
  const origin = frames.find(([, , file]) => !BUILT_IN_FILE.test(file));
  if (OWN_FILE.test(origin?.[2]) && !countedAsUsers.has(thrown) && !lineOfSyntaxError(thrown)) {
    return { message: thrown.message, description: thrown.description ?? null };
  }

  const [, type = 'Error', firstLine = ''] = HEADER.exec(header) ?? [];
  const lineNumber = lineOf(frames.filter(([, , file]) => USER_FILE.test(file)));
  const text = firstLine.trim() || thrown.message.trim() || 'Unknown error';
  return {
    message: lineNumber ? `${text} [line ${lineNumber}]` : text,
    description: type.toLowerCase() === 'error' ? null : type,
    lineNumber,
    stack: stack
      ? [header, ...frames.filter(([, , file]) => !OWN_FILE.test(file)).map(([row]) => row)].join('\n')
      : undefined,
  };
}

// The innermost named function, or else the top level. Anonymous callbacks do not count.
function lineOf(frames) {
  const isWrapper = ([, name]) => name?.endsWith(WRAPPER_NAME);
  const named = frames.find((frame) => !UNNAMED.includes(frame[1]) && !isWrapper(frame));
  const line = (named ?? frames.find(isWrapper))?.[3];
  return line && Number(line);
}

function asJson(value) {
  try {
    return JSON.stringify(value);
  } catch {
    return String(value);
  }
}

/** An error of a `$` name, with its remedy. */
export function misuse(message, description) {
  const error = Object.assign(new Error(message), description && { description });
  misuses.add(error);
  return error;
}

export const isMisuse = (error) => misuses.has(error);

const ALLOCATION_FAILED = /^(?:Array buffer allocation failed|Failed to allocate memory|WebAssembly.*Out of memory)/;

/** Past the memory limit wasm ends the task at once, but V8 throws an ordinary error where a buffer cannot be made. */
export const isOutOfMemory = (error) => ALLOCATION_FAILED.test(error?.message);
