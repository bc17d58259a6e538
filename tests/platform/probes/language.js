// QuickJS keeps a long concatenation as a rope. Each use must treat it as the flat string that it spells.
const uses = [
  (a, b) => [a == b, a != b, a === b, Object.is(a, b), new String(a) == b, [a] == b, a < b, a <= b, a + 'x' > b],
  (a, b) => [[a].includes(b), [a].indexOf(b), [a].lastIndexOf(b), { [a]: 1 }[b], b in { [a]: 1 }],
  (a, b) => [new Set([...Array(500).keys(), a, b]).size, new Map([...Array(500).entries(), [a, 1]]).get(b)],
  (a, b) => [Map.groupBy([...Array(500).keys(), a, b], (x) => x).size, Symbol.for(a) === Symbol.for(b)],
  (a, b) => [a > 9007199254740992n, 9007199254740992n < b, a == 9007199254740993n, +a, a == +b, typeof a, !a],
  (a, b) => [a.length, a[1], a.at(-1), a.indexOf(b), a.localeCompare(b), a.split(b), a.replace(b, '$&') === a],
  (a, b) => [/3$/.test(a), a.match(/9+/g), a.split(/9/).length, 'x'.replace(/x/, b) === a, new RegExp(a).test(b)],
  (a, b) => [JSON.stringify({ [a]: b }).length, JSON.stringify([a], [b], b).length, JSON.parse(`"${a}"`) === b],
  (a, b) => [`${a}${b}`.length, Object.keys({ ...a }).length, new Error(a).message === b, Buffer.from(a).length],
  (a, b) => { switch (a) { case b: return true; } },
];
for (const length of [600, 777, 9000]) {
  const zeros = '0'.repeat(length);
  const rope = () => '0' + (zeros + '9007199254740993');
  const flat = () => ['0', zeros, '9007199254740993'].join('');
  uses.forEach((use, index) => probe(`rope ${length} ${index}`, () => [use(rope(), flat()), use(flat(), rope())]));
}

for (const setter of Object.getOwnPropertyNames(Date.prototype).filter((name) => name.startsWith('set')).sort()) {
  probe(setter, () =>
    [[], [NaN], [undefined], [Infinity], [1, NaN], [1, 1, 'x'], [1]].map((values) => {
      const date = new Date(1773100800000);
      return [date[setter](...values), date.getTime()];
    }),
  );
}

const edges = [1, -1, 0, 0.5, 2, 22, 709, 710, -745, 1e-9, 2 ** 28, -(2 ** 28), -9467469.51384346, NaN];
const numbers = [...edges, ...Array.from({ length: 40 }, () => (random(2e6) - 1e6) / pick([1, 1e3, 1e5, 1e6]))];
for (const name of ['exp', 'expm1', 'acosh', 'asinh', 'sinh', 'cosh', 'tanh', 'log', 'log10']) {
  probe(`Math.${name}`, () => numbers.map((number) => `${Math[name](number)}`).join(' '));
}
