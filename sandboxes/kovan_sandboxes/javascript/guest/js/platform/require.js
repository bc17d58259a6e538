// `require`. The host decides what a name means and whether it is allowed (host/packages.py).
import assert from 'assert';
import buffer from 'buffer';
import events from 'events';
import * as luxon from 'luxon';
import moment from 'moment-for-code/min/moment-with-locales.js'; // n8n's runner image has an older one than its nodes
import path from 'path';
import punycode from 'punycode/punycode.js';
import querystring from 'querystring';
import stream from 'stream';
import stringDecoder from 'string_decoder';
import timers from 'timers';
import url from 'url';
import util from 'util';
import zlib from 'zlib';
import { withUserLine } from '../core/errors.js';
import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { crypto } from '../modules/crypto/index.js';
import { process } from '../modules/inject-process.js';
import { UNAVAILABLE, checkString, poisoned, refuse } from './node-errors.js';

// In n8n these warnings go to the runner's own console, where no user sees them.
moment.suppressDeprecationWarnings = true;

// PROVIDED, STAND_INS_FOR_PACKAGES and BUNDLED_PACKAGES of host/catalogue.py.
const BUILT_IN = {
  __proto__: null,
  ...{ assert, buffer, crypto, events, moment, path, process, punycode, querystring, stream, timers, url, util, zlib },
  'assert/strict': assert.strict,
  luxon: { ...luxon },
  os: refuse(
    { EOL: '\n', endianness: () => 'LE', platform: () => process.platform },
    'os',
    'cpus homedir hostname release tmpdir userInfo',
  ),
  'path/posix': path,
  'stream/promises': stream.promises,
  string_decoder: stringDecoder,
  'timers/promises': timers.promises,
  tty: { isatty: () => false },
  'util/types': util.types,
};

const cache = Object.create(null);

function load(id) {
  if (id in BUILT_IN) return BUILT_IN[id];
  if (id in cache) return cache[id].exports;

  const [knownIds, wrapped] = native.runBytecode(callHost('modules.load', id));
  const resolve = (name) =>
    Object.hasOwn(knownIds, name) ? knownIds[name] : callHost('modules.resolve', checkString('id', name), id);
  const require = Object.assign((name) => requireInPackage(name, resolve), { cache, resolve });
  // It is cached before it runs, so that a cycle gets the exports made so far.
  const module = (cache[id] = {
    id,
    filename: id,
    path: id.slice(0, id.lastIndexOf('/')),
    exports: {},
    loaded: false,
    require,
  });
  try {
    wrapped(process).call(module.exports, module.exports, require, module, id, module.path);
  } catch (error) {
    delete cache[id];
    throw error;
  }
  module.loaded = true;
  return module.exports;
}

/** Packages often require `fs` or `http` for a feature that the user never calls. That fails only when it is used. */
function requireInPackage(name, resolve) {
  let id;
  try {
    id = resolve(name);
  } catch (error) {
    if (error.code !== UNAVAILABLE) throw error;
    return poisoned(error.message);
  }
  return load(id);
}

const idsByName = new Map();

export function requireModule(name) {
  if (!idsByName.has(name)) {
    try {
      idsByName.set(name, callHost('modules.resolve', checkString('id', name), null));
    } catch (error) {
      throw withUserLine(error);
    }
  }
  return load(idsByName.get(name));
}
