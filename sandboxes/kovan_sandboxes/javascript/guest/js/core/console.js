import { notify } from './requests.js';

const SENT = ['log', 'info', 'warn', 'error'];
const SILENT = `debug trace dir dirxml table time timeEnd timeLog timeStamp assert clear count countReset
  group groupCollapsed groupEnd profile profileEnd`.split(/\s+/);

function withoutCycles(value, ancestors = new Set()) {
  const plain = typeof value?.toJSON === 'function' ? value.toJSON() : value;
  if (typeof plain === 'bigint') return String(plain);
  if (typeof plain !== 'object' || plain === null) return plain;
  if (ancestors.has(plain)) return '[Circular Reference]';
  ancestors.add(plain);
  const copy = Array.isArray(plain) ? [] : Object.create(null);
  for (const key of Object.keys(plain)) copy[key] = withoutCycles(plain[key], ancestors);
  ancestors.delete(plain);
  return copy;
}

function format(value) {
  if (typeof value === 'string') return `'${value}'`;
  if (value === globalThis) return '[[ExecutionContext]]';
  try {
    return JSON.stringify(value);
  } catch {
    return JSON.stringify(withoutCycles(value));
  }
}

// As JSON an error is `{}`. `log` keeps to that, as n8n's does; the methods that n8n lacks say what went wrong.
const formatProblem = (value) => format(value instanceof Error ? String(value) : value);

const sender =
  (name) =>
  (...values) =>
    notify('logNodeOutput', values.map(name === 'log' ? format : formatProblem));

export const console = Object.fromEntries([
  ...SENT.map((name) => [name, sender(name)]),
  ...SILENT.map((name) => [name, () => {}]),
]);
