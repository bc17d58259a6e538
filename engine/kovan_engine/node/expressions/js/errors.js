import { isMisuse } from 'guest/core/errors.js';
import { UNAVAILABLE } from 'guest/platform/node-errors.js';

/** Fails the node. Any other error only makes its `{{ }}` undefined. */
export class ExpressionError extends Error {
  name = 'ExpressionError';
}

export function fail(message, description) {
  throw Object.assign(new ExpressionError(message), { description });
}

// `$('Node').item` for an item that came by another branch (the task view's `DeadEnd`). n8n gives undefined.
const isDeadEnd = (error) => error.message.startsWith('The item does not descend from');

// A pattern that does not compile, a lower limit than V8's, or a missing feature: n8n may well have a value here.
const CANNOT_RUN = /^(?:Invalid regular expression|BigInt is too large)/i;
const cannotRun = (error) => error instanceof Error && (error.code === UNAVAILABLE || CANNOT_RUN.test(error.message));

/** Called with whatever a `{{ }}` throws. */
export function swallow(error) {
  if (error instanceof ExpressionError || error?.name === 'InternalError') throw error;
  if (cannotRun(error)) throw error;
  if (isMisuse(error) && !isDeadEnd(error)) throw error;
}
