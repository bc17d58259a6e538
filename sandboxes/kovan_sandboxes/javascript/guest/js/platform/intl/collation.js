// Intl.Collator and localeCompare.
import { native } from '../../core/native.js';
import { define } from '../define.js';
import { Service, constructorOf, opener, typeError } from './service.js';

const { collate, compareBytes } = native;

class Comparer extends Service {
  constructor(kind, request) {
    super(kind, request);
    const { numeric } = this.facts.resolved;
    const keys = new Map();
    const keyOf = (text) => keys.get(text) ?? keys.set(text, this.ask('sort_key', text)).get(text);
    const ranks = (this.ranks = this.ask('ranks'));
    this.bound = (a, b) => collate(a, b, ranks, numeric) ?? compareBytes(keyOf(`${a}`), keyOf(`${b}`));
  }
}

const open = opener('Collator', Comparer);
let usual;

export const Collator = constructorOf(
  'Collator',
  open,
  { compare: (comparer, a, b) => comparer.bound(a, b) },
  'compare',
);

function openUsual() {
  const { ranks, bound } = open();
  native.setUsualRanks(ranks);
  return bound;
}

function localeCompare(other, locales, options) {
  if (this == null) throw typeError('String.prototype.localeCompare called on null or undefined');
  const compare =
    locales === undefined && options === undefined ? (usual ??= openUsual()) : open(locales, options).bound;
  return compare(this, other);
}

define(String.prototype, { localeCompare: native.makeLocaleCompare(localeCompare) });
