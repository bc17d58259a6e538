// The modules that are built into the guest.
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
import { crypto } from '../../modules/crypto/index.js';
import { process } from '../../modules/inject-process.js';
import { refuse } from '../node-errors.js';

// In n8n these warnings go to the runner's own console, where no user sees them.
moment.suppressDeprecationWarnings = true;

// PROVIDED, STAND_INS_FOR_PACKAGES and BUNDLED_PACKAGES of host/catalogue.py.
export const BUILT_IN = {
  __proto__: null,
  ...{ assert, buffer, crypto, events, moment, path, process, punycode, querystring, stream, timers, url, util, zlib },
  'assert/strict': assert.strict,
  luxon: { ...luxon },
  module: refuse({}, 'module', 'Module findPackageJSON isBuiltin register registerHooks'), // loader.js adds `createRequire`
  os: refuse(
    { EOL: '\n', endianness: () => 'LE', platform: () => process.platform },
    'os',
    'arch availableParallelism cpus freemem homedir hostname loadavg machine networkInterfaces release tmpdir totalmem type uptime userInfo version',
  ),
  'path/posix': path,
  'stream/promises': stream.promises,
  string_decoder: stringDecoder,
  'timers/promises': timers.promises,
  tty: refuse({ isatty: () => false }, 'tty', 'ReadStream WriteStream'),
  'util/types': util.types,
};
