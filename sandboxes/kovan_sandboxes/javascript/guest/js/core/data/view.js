// Questions to the task view, which `kovan_common/view/queries.py` answers.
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
let knownSettings;

export const facts = () => (knownFacts ??= ask('facts'));

/** The facts `timezone` and `binaryMode`, which are often to be had for less than the others. */
export const workflowSettings = () => knownFacts ?? (knownSettings ??= callHost('settings') ?? facts());

/** In the workflow setting `binaryMode: "combined"`, `$input` and `$()` give bare `json` objects. */
export const givesBareJson = () => workflowSettings().binaryMode === 'combined';
