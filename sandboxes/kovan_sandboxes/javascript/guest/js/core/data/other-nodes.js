// Other nodes' items. Each answer is fetched once for the task, and no write to it outlives the current item.
import { current, forThisItem } from '../current.js';
import { misuse } from '../errors.js';
import { native } from '../native.js';
import { endIndex, firstIndex } from './input.js';
import { overlay } from './overlay.js';
import { ask } from './view.js';

const WINDOW = 1000;

const answers = new Map();

const freshCopy = (original) => native.lazyCopy(original, overlay);

function copyOf(key, query) {
  if (!answers.has(key)) answers.set(key, ask(...query));
  return current.copies === 'renewed' ? freshCopy(answers.get(key)) : answers.get(key);
}

const newOutput = () => ({ all: undefined, ends: [] });
const outputKey = (name, output, run) => `${output ?? ''} ${run ?? ''} ${name}`;

export function allItems(name, output, run) {
  const key = outputKey(name, output, run);
  const seen = forThisItem(current, key, newOutput);
  if (!seen.all) {
    seen.all = copyOf(key, ['all', name, output, run]);
    if (seen.ends[1]) seen.all[seen.all.length - 1] = seen.ends[1];
    if (seen.ends[0]) seen.all[0] = seen.ends[0];
  }
  return seen.all;
}

/** The first item (`index` 0) or the last (-1). */
export function endItem(name, output, run, index) {
  const key = outputKey(name, output, run);
  const seen = forThisItem(current, key, newOutput);
  if (seen.all) return seen.all.at(index);
  return (seen.ends[-index] ??= copyOf(`${index} ${key}`, ['at', name, output, run, index]) ?? undefined);
}

// One question covers many items. A first look at item 0 alone is not taken for the start of a loop.
function windowAround(index, isFirstLook) {
  const isOwn = index >= firstIndex() && index < endIndex();
  if (!isOwn || (isFirstLook && current.copies === 'once')) return [index, 1];
  const start = index - ((index - firstIndex()) % WINDOW);
  return [start, Math.min(WINDOW, endIndex() - start)];
}

/** Items by the index of an input item. `fetch(start, count)` gives `{items, refs}`, as the view's `paired` does. */
class Lookup {
  entries = new Map();

  constructor(fetch) {
    this.fetch = fetch;
  }

  at(index) {
    if (!this.entries.has(index)) this.load(...windowAround(index, !this.entries.size));
    if (!this.entries.has(index)) this.load(index, 1);
    const { item, key, error } = this.entries.get(index);
    if (error) throw misuse(error.message, error.description);
    return current.copies === 'renewed' ? forThisItem(current, key, () => freshCopy(item)) : item;
  }

  load(start, count) {
    const { items, refs = [...items.keys()] } = this.fetch(start, count);
    const distinct = items.map((item) => ({ item, key: ++lastKey, error: undefined }));
    refs.forEach((ref, offset) => {
      if (!this.entries.has(start + offset))
        this.entries.set(start + offset, typeof ref === 'number' ? distinct[ref] : { error: ref });
    });
  }
}

let lastKey = 0;
const lookups = new Map();

function lookup(key, fetch) {
  if (!lookups.has(key)) lookups.set(key, new Lookup(fetch));
  return lookups.get(key);
}

export const pairedItem = (name, index) =>
  lookup(`paired ${name}`, (start, count) => ask('paired', name, start, count)).at(index);

export const itemAtPosition = (name, run, index) =>
  lookup(`${run} ${name}`, (start, count) => ({ items: ask('positional', name, start, count, run) })).at(index);
