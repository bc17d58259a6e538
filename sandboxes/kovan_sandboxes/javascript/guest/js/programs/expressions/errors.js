import { isMisuse } from '../../core/errors.js';

/** Fails the node. Any other error only makes its `{{ }}` undefined. */
export class ExpressionError extends Error {
  name = 'ExpressionError';
}

export function fail(message, description) {
  throw Object.assign(new ExpressionError(message), { description });
}

/** Called with whatever a `{{ }}` throws. */
export function swallow(error) {
  if (error instanceof ExpressionError || isMisuse(error) || error?.name === 'InternalError') throw error;
}
