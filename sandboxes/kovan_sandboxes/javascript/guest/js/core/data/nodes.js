// `$input`, `$(name)` and `$node[name]`, as seen from a place: `{index, run}`.
import { misuse } from '../errors.js';
import { endIndex, firstIndex, lastIndex, viewAll, viewAt } from './input.js';
import { allItems, endItem, itemAtPosition, pairedItem } from './other-nodes.js';
import { facts, givesBareJson, recall } from './view.js';

const existing = new Set();

const shaped = (item, isWhole) => (!isWhole && givesBareJson() ? item?.json : item);
const allShaped = (items, isWhole) => (!isWhole && givesBareJson() ? items.map((item) => item.json) : items);

function checked(name) {
  if (!existing.has(name) && recall('exists', name)) existing.add(name);
  return name;
}

function previousName() {
  const name = facts().prevNode?.name;
  if (!name) throw misuse('When calling $(), please specify a node');
  return name;
}

/** An item's files without their content. */
export function descriptorsOf(item) {
  return Object.fromEntries(Object.entries(item?.binary ?? {}).map(([key, { data, ...rest }]) => [key, rest]));
}

export function inputFrom(place) {
  const present = (found) => {
    if (!found && endIndex() === 0) throw misuse('No execution data available');
    return found;
  };
  const end = (method, values, index) => {
    if (values.length) {
      throw misuse(`$input.${method}() takes no arguments. To read another node, use $('Name').${method}().`);
    }
    return shaped(present(viewAt(place, index)));
  };
  return {
    all() {
      const items = viewAll(place);
      present(items.length);
      return allShaped(items);
    },
    get context() {
      return recall('node', previousName()).context;
    },
    first: (...values) => end('first', values, firstIndex()),
    get item() {
      return shaped(present(viewAt(place, place.index)));
    },
    last: (...values) => end('last', values, lastIndex(place)),
    get params() {
      return recall('node', previousName()).parameters;
    },
  };
}

function nodeFrom(place, name, isWhole) {
  const matching = (index) => shaped(pairedItem(name, Number(index)), isWhole);
  return {
    pairedItem: (index = place.index) => matching(index),
    get isExecuted() {
      return recall('node', name).isExecuted;
    },
    itemMatching(index) {
      if (index === undefined) throw misuse('Missing item index for .itemMatching()');
      return matching(index);
    },
    get item() {
      return matching(place.index);
    },
    first: (output, run = place.run) => shaped(endItem(name, output, run, 0), isWhole),
    last: (output, run = place.run) => shaped(endItem(name, output, run, -1), isWhole),
    all: (output, run = place.run) => allShaped(allItems(name, output, run), isWhole),
    get context() {
      return recall('node', name).context;
    },
    get params() {
      return recall('node', name).parameters;
    },
  };
}

/** `$` */
export function nodeFinderFrom(place) {
  const found = [new Map(), new Map()];
  return (wanted, isWhole) => {
    const name = wanted ? String(wanted) : previousName();
    const known = found[isWhole ? 1 : 0];
    // n8n's object lists none of its members, so it is `{}` as JSON.
    if (!known.has(name)) known.set(name, Object.create(nodeFrom(place, checked(name), isWhole)));
    return known.get(name);
  };
}

function positionFrom(place, name) {
  const item = () => itemAtPosition(name, place.run, place.index);
  return Object.defineProperties(
    {
      get binary() {
        return descriptorsOf(item());
      },
      get data() {
        return item().json;
      },
      get json() {
        return item().json;
      },
    },
    {
      context: { get: () => recall('node', name).context },
      parameter: { get: () => recall('node', name).parameters },
      runIndex: { get: () => recall('node', name).runIndex },
    },
  );
}

/** `$node` */
export function positionsFrom(place) {
  const found = Object.create(null);
  const get = (target, name) =>
    typeof name === 'string' ? (found[name] ??= positionFrom(place, checked(name))) : undefined;
  return new Proxy({}, { get, has: () => true });
}

/** `$items` */
export function itemsFrom(place, name, output, run) {
  if (name !== undefined) return allItems(name, Number(output || 0), run);
  const previous = facts().prevNode?.name;
  return previous && recall('node', previous).executeOnce ? viewAll(place).slice(0, 1) : viewAll(place);
}
