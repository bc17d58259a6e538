// The globals that npm libraries expect to find while they load.
import { AbortController, AbortSignal } from './abort.js';
import { Buffer } from './buffer.js';
import { define } from './define.js';
import { FormData } from './form-data.js';
import { refusedNamespace } from './node-errors.js';
import { structuredClone } from './structured-clone.js';
import { TextDecoder, TextEncoder } from './text-codecs.js';

const Atomics = refusedNamespace(
  'Atomics',
  'add and compareExchange exchange load notify or store sub wait waitAsync xor',
);
const WebAssembly = refusedNamespace(
  'WebAssembly',
  'Global Instance Memory Module Table Tag compile instantiate validate',
);

/** QuickJS has these two, with other words for their errors. */
const reworded = (convert, explain) =>
  function (text) {
    try {
      return convert(text);
    } catch (error) {
      throw error instanceof DOMException ? new DOMException(explain(`${text}`), error.name) : error;
    }
  };

const BAD_LENGTH = 'The string to be decoded is not correctly encoded.';
const atob = reworded(globalThis.atob, (text) => (/^[A-Za-z\d+/\s]*$/.test(text) ? BAD_LENGTH : 'Invalid character'));
const btoa = reworded(globalThis.btoa, () => 'Invalid character');

define(globalThis, { atob, btoa, Atomics, Buffer, FormData, structuredClone, TextDecoder, TextEncoder, WebAssembly });
define(globalThis, { AbortController, AbortSignal });
