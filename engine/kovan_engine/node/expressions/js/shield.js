// Data is read-only. Code that might write gets copies, which last for one template and one item.
import { overlay } from 'guest/core/data/overlay.js';

// How many calls or members lie between each name and the data that it hands out.
const STEPS_TO_DATA = { __proto__: null, $: 2, $node: 2, $$nodeWithParameters: 2, $input: 1, $items: 1 };
const HOLDS_DATA = new Set('$data $thisItem $parameter $vars $workflow $prevNode $response $request'.split(' '));

export function copyOf(value) {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyOf);
  if (value instanceof Date) return new Date(value);
  const copy = { ...value };
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyOf(copy[key]);
  return copy;
}

export function shielded(names, name) {
  const value = names[name];
  if (name === '$item' && typeof value === 'function') return (...place) => eachMember(value(...place), shielded);
  if (name in STEPS_TO_DATA) return shield(value, STEPS_TO_DATA[name]);
  return name === '$json' || HOLDS_DATA.has(name) ? copyOf(value) : value;
}

function shield(value, steps) {
  if (typeof value === 'function') return (...values) => shield(value(...values), steps - 1);
  return steps > 0 ? eachMember(value, (holder, key) => shield(holder[key], steps - 1)) : overlay(value);
}

const eachMember = (holder, read) => new Proxy({}, { get: (target, key) => read(holder, key) });
