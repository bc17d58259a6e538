// The task's input. `items` and `item` are the real thing, and `$input` and `$json` are a view of it, whose writes do
// not reach them. Most code uses only one of the two, and then it gets plain objects.
import { current, forThisItem } from '../current.js';
import { callHost } from '../host.js';
import { native } from '../native.js';
import { overlayOfItems } from './overlay.js';

let bytes;
let offsets;

// Other JSON may follow the list.
const encoded = () => (bytes ??= callHost('input'));
const starts = () => (offsets ??= native.elementOffsets(encoded()));

/** The index of this task's first item in the node's whole input. */
export const firstIndex = () => current.settings.chunk?.startIndex ?? 0;

function decodeItem(position) {
  // The first item of a long list is read without a look at the others.
  if (position === 0 && encoded()[0] === 0x5b && bytes[1] === 0x7b) return native.decode(bytes, 1);
  return position in starts() ? native.decode(bytes, offsets[position]) : undefined;
}

/** A copy of the input, decoded only as far as it is read. */
class Copy {
  list;
  loose = new Map();

  at(position) {
    if (this.list) return this.list[position];
    if (!this.loose.has(position)) this.loose.set(position, decodeItem(position));
    return this.loose.get(position);
  }

  all() {
    if (!this.list) {
      this.list = this.loose.size && this.loose.size >= this.length() ? [] : native.decode(encoded());
      for (const [position, item] of this.loose) if (item) this.list[position] = item;
    }
    return this.list;
  }

  length() {
    return (this.list ?? starts()).length;
  }
}

export const real = new Copy();
let separate = new Copy();
let isRealInUse = false;

export function useRealInput(isUsed) {
  isRealInUse = isUsed;
  if (current.copies === 'shared') separate = real;
}

const overlayOfReal = () => overlayOfItems(real.all(), Object.create(null), isRealInUse);
const isCurrent = (place, index) => index === place.index && place === current;

export function viewAt(place, index) {
  const position = index - firstIndex();
  if (isRealInUse || (current.copies === 'renewed' && !isCurrent(place, index))) {
    return forThisItem(place, 'input', overlayOfReal)[position];
  }
  return separate.at(position);
}

export function viewAll(place) {
  if (!isRealInUse && current.copies !== 'renewed') return separate.all();
  const list = forThisItem(place, 'input', overlayOfReal);
  // As in n8n, a chunk's items keep their indexes.
  return firstIndex() ? new Array(firstIndex()).concat(list) : list;
}

/** The copy that the code is going to read. */
export const mainCopy = () => (isRealInUse ? real : separate);

export const endIndex = () => firstIndex() + mainCopy().length();

/** Of the view, which code may have made longer or shorter than `items`. */
export const lastIndex = (place) =>
  (isRealInUse ? firstIndex() + forThisItem(place, 'input', overlayOfReal).length : endIndex()) - 1;
