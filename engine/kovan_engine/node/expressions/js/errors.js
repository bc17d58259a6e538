import { isMisuse } from 'guest/core/errors.js';

/** Fails the node. Any other error only makes its `{{ }}` undefined. */
export class ExpressionError extends Error {
  name = 'ExpressionError';
}

export function fail(message, description) {
  throw Object.assign(new ExpressionError(message), { description });
}

// The view's `DeadEnd`.
const isDeadEnd = (error) => error.message.startsWith('The item does not descend from');

/** Called with whatever a `{{ }}` throws. */
export function swallow(error) {
  if (error instanceof ExpressionError || error?.name === 'InternalError') throw error;
  if (isMisuse(error) && !isDeadEnd(error)) throw error;
}
