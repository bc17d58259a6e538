// wasm has built-ins that are newer than the operator's Node may be. Code that moves here must not lose them.
import { loadBundle } from './bundles.js';

const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 20 || (major === 20 && minor < 19)) throw new Error(`Node ${process.version} is older than 20.19`);
loadBundle('polyfills');
