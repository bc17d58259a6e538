// Other nodes' items. Each answer is fetched once for the task, and no write to it outlives the current item.
import { current, forThisItem } from '../current.js';
import { misuse } from '../errors.js';
import { native } from '../native.js';
import { endIndex, firstIndex } from './input.js';
import { overlay } from './overlay.js';
import { ask, askForBytes } from './view.js';

// Up to this size, decoding an answer again for each item is quicker than reading through an overlay.
const SMALL_ANSWER = 4096;
const WINDOW = 1000;

const answers = new Map();

function copyOf(key, query) {
  if (!answers.has(key)) answers.set(key, { bytes: askForBytes(...query), original: undefined });
  const answer = answers.get(key);
  if (current.copies === 'renewed' && answer.bytes.length <= SMALL_ANSWER) return native.decode(answer.bytes);
  answer.original ??= native.decode(answer.bytes);
  return current.copies === 'renewed' ? overlay(answer.original) : answer.original;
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
  found = new Map();
  own = new Map(); // items that only one index leads to, which its own run of the code may have as they are

  constructor(fetch) {
    this.fetch = fetch;
  }

  at(index) {
    if (current.copies !== 'renewed') return this.read(this.found, index).item;
    if (index === current.index) {
      const entry = this.read(this.own, index);
      if (entry.uses === 1) return entry.item;
    }
    const entry = this.read(index === current.index ? this.own : this.found, index);
    return forThisItem(current, entry.key, () => overlay(entry.item));
  }

  read(entries, index) {
    if (!entries.has(index)) this.load(entries, ...windowAround(index, !entries.size));
    if (!entries.has(index)) this.load(entries, index, 1);
    const entry = entries.get(index);
    if (entry.error) throw misuse(entry.error.message, entry.error.description);
    return entry;
  }

  load(entries, start, count) {
    const { items, refs = [...items.keys()] } = this.fetch(start, count);
    const distinct = items.map((item) => ({ item, uses: 0, key: Symbol(), error: undefined }));
    refs.forEach((ref, offset) => {
      const entry = distinct[ref] ?? { uses: 0, error: ref };
      entry.uses++;
      if (!entries.has(start + offset)) entries.set(start + offset, entry);
    });
  }
}

const lookups = new Map();

function lookup(key, fetch) {
  if (!lookups.has(key)) lookups.set(key, new Lookup(fetch));
  return lookups.get(key);
}

export const pairedItem = (name, index) =>
  lookup(`paired ${name}`, (start, count) => ask('paired', name, start, count)).at(index);

export const itemAtPosition = (name, run, index) =>
  lookup(`${run} ${name}`, (start, count) => ({ items: ask('positional', name, start, count, run) })).at(index);
