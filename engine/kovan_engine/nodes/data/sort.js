// Sorts the input with the user's comparator, a function body over `a` and `b`. Gives the items' old positions.

export default function (body, task) {
  const items = task.items;
  const positions = new Map(items.map((item, position) => [item, position]));
  const compare = new Function('items', `return (a, b) => {${body}\n}`)(items);
  return items.toSorted(compare).map((item) => positions.get(item));
}
