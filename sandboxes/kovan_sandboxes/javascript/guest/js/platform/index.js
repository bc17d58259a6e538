// What Node and V8 give user code and QuickJS lacks. Importing this installs the globals.
import './globals.js';
import './date.js';
import './intl/index.js';
import './luxon/index.js';

import url from 'url';
import { CryptoKey } from '../modules/crypto/subtle.js';
import { define } from './define.js';
import { Headers, Response, fetch } from './fetch.js';
import { BUILT_IN } from './modules/built-in.js';
import './modules/preload.js';
import { TextDecoderStream, TextEncoderStream } from './text-streams.js';

export { requireModule } from './modules/loader.js';

define(globalThis, { TextDecoderStream, TextEncoderStream, URL: url.URL, URLSearchParams: url.URLSearchParams });
define(globalThis, { crypto: BUILT_IN.crypto.webcrypto, CryptoKey, fetch, Headers, Response });
