// Rewords QuickJS's errors as V8 words them, because workflows branch on the text. `c/engine/errors.c` calls this.
import { jsonMessage } from './json.js';

const PATTERNS = [
  [/^cannot read property '(.*)' of (\w+)$/s, "Cannot read properties of $2 (reading '$1')"],
  [/^cannot set property '(.*)' of (\w+)$/s, "Cannot set properties of $2 (setting '$1')"],
];

export function reword(message, jsonPlace, filename, line, column) {
  if (jsonPlace) return jsonMessage(message, ...jsonPlace);
  const [pattern, replacement] = PATTERNS.find(([candidate]) => candidate.test(message)) ?? [];
  return pattern ? message.replace(pattern, replacement) : message;
}
