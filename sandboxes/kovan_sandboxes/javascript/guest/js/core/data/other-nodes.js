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
  if (!kept.has(key)) kept.set(key, make());
  return kept.get(key);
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
  // Code may sort its list, which must not change which item is paired with which.
  return (seen.all = seen.items.slice());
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

/** The item for an input item's index. `fetch(start, count)` gives a `{key, position, item}` or an error for each. */
function lookUp(question, index, fetch) {
  const entries = forThisTask(question, () => new Map());
  const load = (start, count) => fetch(start, count).forEach((entry, offset) => entries.set(start + offset, entry));
  if (!entries.has(index)) load(...windowAround(index, !entries.size));
  if (!entries.has(index)) load(index, 1);
  const { key, position, item, message, description } = entries.get(index);
  if (!key) throw misuse(message, description);
  return itemOf(key, position, item);
}

export const pairedItem = (name, index) =>
  lookUp(`paired ${name}`, index, (start, count) => {
    const { items, places, refs } = ask('paired', name, start, count);
    return refs.map((ref) => {
      const place = typeof ref === 'number' && places[ref];
      return place ? { key: outputKey(name, place[0], place[1]), position: place[2], item: items[ref] } : ref;
    });
  });

export const itemAtPosition = (name, run, index) =>
  lookUp(`position ${run} ${name}`, index, (start, count) => {
    const { key, answer } = located(name, undefined, run, ['positional', name, start, count, run]);
    return answer.map((item, offset) => ({ key, position: start + offset, item }));
  });
