// What scripts need of Node: files, descriptors 1 and 2, and failing at a rejection that nothing handles.
import fs, { closeSync, constants, lstatSync, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import process from 'node:process';

import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { OwnModules, stripTypes } from './own-modules.js';

export { stripTypes };

const { O_CREAT, O_EXCL, O_WRONLY } = constants;

let folder, modules;

export const require = (name) => modules.require(name);

export function prepare() {
  folder = process.cwd();
  modules = new OwnModules(folder, native.importModule);
  native.importModule = (name, referrer, attributes) => modules.import(name, attributes);
  const ownListeners = process.listenerCount('unhandledRejection') + 1;
  process.prependListener('unhandledRejection', (reason) => {
    if (process.listenerCount('unhandledRejection') <= ownListeners) throw reason;
  });
  redirectDescriptors();
}

/** Loggers write to descriptors 1 and 2 themselves. Here those lead nowhere, so such writes go to the streams. */
function redirectDescriptors() {
  const streams = new Map([process.stdout, process.stderr].map((stream) => [stream.fd, stream]));

  function print(descriptor, data, ...rest) {
    const isText = typeof data === 'string';
    const encoding = rest.find((part) => typeof part === 'string') ?? rest[0]?.encoding;
    const whole = isText ? Buffer.from(data, encoding) : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
    const range = typeof rest[0] === 'number' ? { offset: rest[0], length: rest[1] } : Object(rest[0]);
    const { offset, length } = isText ? {} : range;
    const bytes = whole.subarray(offset ?? 0).subarray(0, typeof length === 'number' ? length : undefined);
    streams.get(descriptor).write(bytes);
    return bytes.length;
  }

  const replacements = {
    writeSync: print,
    writeFileSync: (...given) => void print(...given),
    write(descriptor, data, ...rest) {
      const callback = rest.pop();
      process.nextTick(callback, null, print(descriptor, data, ...rest), data);
    },
  };
  for (const [name, replacement] of Object.entries(replacements)) {
    const apply = (original, self, given) => (streams.has(given[0]) ? replacement : original).apply(self, given);
    fs[name] = new Proxy(fs[name], { apply });
  }
  syncBuiltinESMExports();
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
