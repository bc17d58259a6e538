// Loads the scripts that the build puts beside Node's bundle. Each is large, and few tasks need it.
import { readFileSync } from 'node:fs';
import process from 'node:process';
import { compileFunction } from 'node:vm';

const pathOf = (name) => `${process.env.KOVAN_BUNDLES}/${name}.js`;

/** Its exports. `given` has the names that it sees as if they were globals. */
export function loadBundle(name, given = {}) {
  const names = { module: { exports: {} }, require, ...given };
  // `core/errors.js` knows kovan's own frames by this file name.
  const options = { filename: 'kovan' };
  compileFunction(readFileSync(pathOf(name), 'utf8'), Object.keys(names), options)(...Object.values(names));
  return names.module.exports;
}
