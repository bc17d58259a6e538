import { native } from './native.js';

const ERROR_CLASSES = { __proto__: null, TypeError, RangeError, SyntaxError, ReferenceError, URIError };

/** Calls Python. Each argument, and the result, is a JSON value or a Uint8Array. */
export function callHost(...request) {
  try {
    return native.callHost(request);
  } catch (failure) {
    throw failure instanceof Error ? failure : errorFrom(failure);
  }
}

function errorFrom({ message, kind, code, description }) {
  const error = new (ERROR_CLASSES[kind] ?? Error)(message);
  if (code) error.code = code;
  if (description) error.description = description;
  return error;
}
