// `RegExp.$1` and its relatives.
import { native } from '../core/native.js';

function group(number) {
  const [subject, ...bounds] = native.lastMatch();
  return bounds[2 * number] >= 0 ? subject.slice(bounds[2 * number], bounds[2 * number + 1]) : '';
}

function around(cut) {
  const [subject = '', start, end] = native.lastMatch();
  return cut(subject, start, end);
}

function lastGroup() {
  const count = (native.lastMatch().length - 1) / 2;
  return count > 1 ? group(count - 1) : '';
}

const PROPERTIES = [
  [['input', '$_'], () => around((subject) => subject)],
  [['lastMatch', '$&'], () => group(0)],
  [['lastParen', '$+'], lastGroup],
  [['leftContext', '$`'], () => around((subject, start) => subject.slice(0, start))],
  [['rightContext', "$'"], () => around((subject, start, end) => subject.slice(end))],
  ...[1, 2, 3, 4, 5, 6, 7, 8, 9].map((number) => [[`$${number}`], () => group(number)]),
];

for (const [names, get] of PROPERTIES) {
  for (const name of names) Object.defineProperty(RegExp, name, { get, set() {}, configurable: true });
}
