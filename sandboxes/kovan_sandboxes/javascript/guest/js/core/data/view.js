// Questions to the task view, which `kovan_sandboxes/view/queries.py` answers.
import { misuse } from '../errors.js';
import { callHost } from '../host.js';
import { native } from '../native.js';

export function ask(...query) {
  try {
    return native.decode(callHost('ask', query));
  } catch (error) {
    throw misuse(error.message, error.description);
  }
}

const answers = new Map();

/** As `ask`, but the question is put only once. */
export function recall(...query) {
  const key = JSON.stringify(query);
  if (!answers.has(key)) answers.set(key, ask(...query));
  return answers.get(key);
}

let knownFacts;

export const facts = () => (knownFacts ??= ask('facts'));

/** In the workflow setting `binaryMode: "combined"`, `$input` and `$()` give bare `json` objects. */
export const givesBareJson = () => facts().binaryMode === 'combined';
