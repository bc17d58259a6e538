// What scripts need of Node: files, TypeScript, and failing at a rejection that nothing handles.
import { closeSync, constants, lstatSync, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import process from 'node:process';

import { callHost } from '../core/host.js';
import { loadBundle } from './bundles.js';

const { O_CREAT, O_EXCL, O_WRONLY } = constants;

let typescript, folder;

export const stripTypes = (...given) => (typescript ??= loadBundle('typescript')).stripTypes(...given);

export function prepare() {
  folder = process.cwd();
  process.on('unhandledRejection', (reason) => {
    throw reason;
  });
}

/** As `Folder.put` of `kovan_sandboxes/scripts/folder.py`. Node's companion may read the folder, but not write to it. */
export function putFile(name, size) {
  let path = folder;
  for (const part of name.split('/').slice(0, -1)) {
    path += `/${part}`;
    if (lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) continue;
    rmSync(path, { force: true });
    mkdirSync(path);
  }
  rmSync(`${folder}/${name}`, { force: true });
  const file = openSync(`${folder}/${name}`, O_WRONLY | O_CREAT | O_EXCL);
  for (let offset = 0, piece; offset < size; offset += piece.length) {
    writeFileSync(file, (piece = callHost('script.read', name, offset)));
  }
  closeSync(file);
}
