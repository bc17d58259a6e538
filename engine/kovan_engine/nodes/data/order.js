// Orders rows whose values have no consistent order, where the result depends on V8's own way of sorting.
// Each column gives every row an identity, a rank among the texts and a rank among the numbers, or null.

export default function (columns) {
  function compare(left, right) {
    for (const { identities, texts, numbers, descending } of columns) {
      if (identities[left] === identities[right]) continue;
      const ranks = texts[left] !== null && texts[right] !== null ? texts : numbers;
      const isLess = ranks[left] !== null && ranks[right] !== null && ranks[left] < ranks[right];
      return isLess === descending ? 1 : -1;
    }
    return 0;
  }
  return Array.from(columns[0].identities.keys()).sort(compare);
}
