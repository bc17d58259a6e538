import { native } from './native.js';

export const WRAPPER_NAME = 'VmCodeWrapper';

/** The text of each script that was compiled for the user, by its file name. */
export const userScripts = new Map();

function evaluate(body, parameterNames, onlyParses) {
  const filename = userScripts.size ? `code-${userScripts.size}` : 'code';
  const script = `(async function ${WRAPPER_NAME}(${parameterNames}) {${body}\n})`;
  userScripts.set(filename, script);
  return native.evaluate(script, filename, onlyParses);
}

/** An async function with this body, whose line numbers are the body's own. */
export const compile = (body, parameterNames = []) => evaluate(body, parameterNames, false);

/** Throws what `compile` would, and runs nothing, not even code that closes the function early. */
export const parseOnly = (body) => evaluate(body, [], true);

/** The line of the body at which `compile` met this error. */
export function lineOfSyntaxError(error) {
  return Number(/\n {4}at code[-\d]*:(\d+)/.exec(error.stack)?.[1]) || null;
}
