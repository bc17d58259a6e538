// Rewords QuickJS's errors as V8 words them, because workflows branch on the text. `c/engine/errors.c` calls this.
import { native } from '../../core/native.js';
import { userScripts } from '../../core/user-code.js';
import { isOnlyInNode, needsNode, unavailable } from '../../platform/node-errors.js';
import { callMessage } from './calls.js';
import { jsonMessage } from './json.js';
import { patternMessage, syntaxMessage } from './syntax.js';

const NOT_AN_OBJECT = 'Cannot convert undefined or null to object';
const BEYOND_QUICKJS = /^(?:too many (?!arguments|parameters)|BigInt is too large)/; // V8's limits are far higher
const UNNAMED = '(intermediate value)';

const FIXED = new Map([
  ['empty array', 'Reduce of empty array with no initial value'],
  ['invalid array length', 'Invalid array length'],
  ['invalid string length', 'Invalid string length'],
  ['string too long', 'Invalid string length'],
  ['Date value is NaN', 'Invalid time value'],
  ['expecting hex digit', 'URI malformed'],
  ['expecting surrogate pair', 'URI malformed'],
  ['expecting %', 'URI malformed'],
  ['malformed UTF-8', 'URI malformed'],
  ['invalid character', 'URI malformed'],
  ['circular reference', 'Converting circular structure to JSON'],
  ['toPrimitive', 'Cannot convert object to primitive value'],
  ['cannot convert symbol to string', 'Cannot convert a Symbol value to a string'],
  ['cannot convert symbol to number', 'Cannot convert a Symbol value to a number'],
  ['cannot convert BigInt to number', 'Cannot mix BigInt and other types, use explicit conversions'],
  ['BigInt division by zero', 'Division by zero'],
  ["invalid 'instanceof' right operand", "Right-hand side of 'instanceof' is not callable"],
  ['bad normalization form', 'The normalization form should be one of NFC, NFD, NFKC, NFKD.'],
]);

const PATTERNS = [
  [/^cannot read property '(.*)' of (\w+)$/s, "Cannot read properties of $2 (reading '$1')"],
  [/^cannot set property '(.*)' of (\w+)$/s, "Cannot set properties of $2 (setting '$1')"],
  [/^(\S+) is not initialized$/, "Cannot access '$1' before initialization"],
  [/^('.*') is read-only$/s, "Cannot assign to read only property $1 of object '#<Object>'"],
];

function described(value) {
  if (value === undefined || typeof value === 'object') return value === null ? 'object null' : typeof value;
  return `${typeof value} ${typeof value === 'string' ? `"${value}"` : String(value)}`;
}

function notIterable(value) {
  const [operand] = native.failedOperand() ?? [];
  if (!operand || operand === UNNAMED)
    return `${described(value)} is not iterable (cannot read property Symbol(Symbol.iterator))`;
  if (!operand.endsWith('(...)')) return `${operand} is not iterable`;
  return `${operand.slice(0, -'(...)'.length)} is not a function or its return value is not iterable`;
}

const userNamesProcess = () => userScripts.values().some((script) => /\bprocess\b/.test(script));

function notCallable(message, kind, value) {
  const [operand, , isNew] = kind === 'value' ? [described(value)] : (native.failedOperand() ?? []);
  // Packages test for what `process` has, so what it lacks has no stand-in.
  if (/^process(?:\.\w+)+$/.test(operand) && !userNamesProcess()) return unavailable(operand).message;
  return operand ? `${operand} is not a ${isNew ? 'constructor' : 'function'}` : message;
}

function notDestructurable(value) {
  const [operand, key] = native.failedOperand() ?? [];
  if (key === undefined) return NOT_AN_OBJECT;
  if (operand.startsWith(`${UNNAMED}.`)) return `Cannot read properties of ${value} (reading '${key}')`;
  return `Cannot destructure property '${key}' of '${operand === UNNAMED ? value : operand}' as it is ${value}.`;
}

/** `subject` is what the error is about, if `kind` is not empty. */
export function reword(message, kind, subject) {
  if (kind === 'json') return jsonMessage(message, ...subject);
  if (BEYOND_QUICKJS.test(message)) {
    return needsNode(`${kind === 'pattern' ? patternMessage(message, subject) : message}.`).message;
  }
  if (kind === 'token') return syntaxMessage(message, subject);
  if (kind === 'pattern') return patternMessage(message, subject);
  if (kind === 'operands') return `Cannot use 'in' operator to search for '${subject[0]}' in ${subject[1]}`;
  if (message === 'not a function' || message === 'not a constructor') return notCallable(message, kind, subject);
  if (message === 'value is not iterable') return notIterable(subject);
  if (message.startsWith("cannot read property 'Symbol.iterator'"))
    return notIterable(message.endsWith('null') ? null : undefined);
  if (message === NOT_AN_OBJECT) return notDestructurable(subject);
  const [, missingName] = /^(\w+) is not defined$/.exec(message) ?? [];
  if (isOnlyInNode(missingName)) return unavailable(missingName).message;
  const [pattern, replacement] = PATTERNS.find(([candidate]) => candidate.test(message)) ?? [];
  if (pattern) return message.replace(pattern, replacement);
  return FIXED.get(message) ?? (kind === 'call' ? callMessage(message, subject) : undefined) ?? message;
}
