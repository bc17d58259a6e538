// The globals that npm libraries expect to find while they load.
import { Buffer } from './buffer.js';
import { define } from './define.js';
import { FormData } from './form-data.js';
import { refusedNamespace } from './node-errors.js';
import { structuredClone } from './structured-clone.js';
import { TextDecoder, TextEncoder } from './text-codecs.js';

const Atomics = refusedNamespace('Atomics', 'add and compareExchange exchange load notify or store sub wait waitAsync xor');
const WebAssembly = refusedNamespace('WebAssembly', 'Global Instance Memory Module Table Tag compile instantiate validate');

define(globalThis, { Atomics, Buffer, FormData, structuredClone, TextDecoder, TextEncoder, WebAssembly });
