// FormData. Its values are always text, because a Code node has no Blob.
import { iterateByEntries, tag } from './define.js';

const text = (value) => `${value}`.toWellFormed();

function entry(method, given) {
  if (given.length < 2)
    throw new TypeError(`FormData.${method}: 2 arguments required, but only ${given.length} found.`);
  if (given.length > 2) throw new TypeError(`FormData.${method}: a file name needs a Blob as the value`);
  return given.map(text);
}

export class FormData {
  #entries = [];

  append(...given) {
    this.#entries.push(entry('append', given));
  }

  set(...given) {
    const added = entry('set', given);
    const first = this.#entries.findIndex(([name]) => name === added[0]);
    this.delete(added[0]);
    this.#entries.splice(first < 0 ? this.#entries.length : first, 0, added);
  }

  delete(name) {
    this.#entries = this.#entries.filter(([other]) => other !== text(name));
  }

  getAll(name) {
    return this.#entries.filter(([other]) => other === text(name)).map(([, value]) => value);
  }

  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  has(name) {
    return this.get(name) !== null;
  }

  *entries() {
    for (let i = 0; i < this.#entries.length; i++) yield [...this.#entries[i]];
  }
}

iterateByEntries(FormData);
tag(FormData, 'FormData');
