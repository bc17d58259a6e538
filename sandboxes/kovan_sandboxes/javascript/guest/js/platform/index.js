// What Node and V8 give user code and QuickJS lacks. Importing this installs the globals.
import './globals.js';
import './date.js';
import './intl/index.js';
import './luxon/index.js';

import url from 'url';
import { define } from './define.js';
import { TextDecoderStream, TextEncoderStream } from './text-streams.js';

export { requireModule } from './require.js';

define(globalThis, { TextDecoderStream, TextEncoderStream, URL: url.URL, URLSearchParams: url.URLSearchParams });
