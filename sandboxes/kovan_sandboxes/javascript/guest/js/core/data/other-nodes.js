// Other nodes' items. Each answer is fetched once for the task, and no write to it outlives the current item.
// An item has many names (`$('A').first()`, `$('A').item`, `$node.A`...), and all of them give the same object.
import { current, forThisItem } from '../current.js';
import { misuse } from '../errors.js';
import { native } from '../native.js';
import { endIndex, firstIndex } from './input.js';
import { overlay, overlayOfItems } from './overlay.js';
import { ask } from './view.js';

const WINDOW = 1000;
const LONGEST_COPIED_LIST = 2000; // as in c/engine/lazy_copy.c

const isRenewed = () => current.copies === 'renewed';
const copyOf = (original) => (isRenewed() ? native.lazyCopy(original, overlay) : original);

const kept = new Map();

function forThisTask(key, make) {
  return kept.get(key) ?? kept.set(key, make()).get(key);
}

// What code has been given of one output of one run: its items by position, and the list of them all.
const newOutput = () => ({ items: Object.create(null), all: undefined });
const handedOut = (key) => (isRenewed() ? forThisItem(current, key, newOutput) : forThisTask(key, newOutput));
const outputKey = (name, run, output) => `output ${run} ${output} ${name}`;
const itemOf = (key, position, original) => (handedOut(key).items[position] ??= copyOf(original));

/** The answer to a query about an output, with that output's key and size. `output` and `run` may be undefined. */
function located(name, output, run, query) {
  const [runIndex, outputIndex, size, answer] = ask('located', name, output, run, query);
  return { key: outputKey(name, runIndex, outputIndex), size, answer };
}

export function allItems(name, output, run) {
  const fetch = () => located(name, output, run, ['all', name, output, run]);
  const { key, answer } = forThisTask(`all ${output} ${run} ${name}`, fetch);
  const seen = handedOut(key);
  if (seen.all) return seen.all;
  if (isRenewed() && answer.length > LONGEST_COPIED_LIST) return (seen.all = overlayOfItems(answer, seen.items, false));
  seen.items = Object.assign(copyOf(answer), seen.items);
  // Code may sort its list, which must not change which item is paired with which. QuickJS copies a list
  // several times faster with `toSpliced` than with `slice`.
  return (seen.all = seen.items.toSpliced());
}

/** The first item (`index` 0) or the last (-1). */
export function endItem(name, output, run, index) {
  const fetch = () => located(name, output, run, ['at', name, output, run, index]);
  const { key, size, answer } = forThisTask(`end ${index} ${output} ${run} ${name}`, fetch);
  const { all } = handedOut(key);
  return all ? all.at(index) : size ? itemOf(key, index && size - 1, answer) : undefined;
}

// One question covers many items. A first look at item 0 alone is not taken for the start of a loop.
function windowAround(index, isFirstLook) {
  const isOwn = index >= firstIndex() && index < endIndex();
  if (!isOwn || (isFirstLook && current.copies === 'once')) return [index, 1];
  const start = index - ((index - firstIndex()) % WINDOW);
  return [start, Math.min(WINDOW, endIndex() - start)];
}

/** Items by the index of an input item. `fetch(start, count)` gives a `{key, position, item}` or an error for each. */
class Lookup {
  entries = new Map();

  constructor(fetch) {
    this.fetch = fetch;
  }

  at(index) {
    if (!this.entries.has(index)) this.load(...windowAround(index, !this.entries.size));
    if (!this.entries.has(index)) this.load(index, 1);
    const entry = this.entries.get(index);
    if (!entry.key) throw misuse(entry.message, entry.description);
    return itemOf(entry.key, entry.position, entry.item);
  }

  load(start, count) {
    for (const entry of this.fetch(start, count)) this.entries.set(start++, entry);
  }
}

function fetchPaired(name, start, count) {
  const { items, places, refs } = ask('paired', name, start, count);
  const keys = []; // by run and output
  const distinct = places.map((place, number) => {
    const key = ((keys[place[0]] ??= [])[place[1]] ??= outputKey(name, place[0], place[1]));
    return { key, position: place[2], item: items[number] };
  });
  return refs.map((ref) => (typeof ref === 'number' ? distinct[ref] : ref));
}

function fetchPositional(name, run, start, count) {
  const { key, answer } = located(name, undefined, run, ['positional', name, start, count, run]);
  return answer.map((item, offset) => ({ key, position: start + offset, item }));
}

export const pairedItem = (name, index) =>
  forThisTask(`paired ${name}`, () => new Lookup(fetchPaired.bind(null, name))).at(index);

export const itemAtPosition = (name, run, index) =>
  forThisTask(`position ${run} ${name}`, () => new Lookup(fetchPositional.bind(null, name, run))).at(index);
