// The `process` that npm libraries see. User code has none.
import { refuse } from '../platform/node-errors.js';

const output = (fd) => ({ fd, isTTY: false, write: (text) => (console.log(`${text}`.trimEnd()), true) });

export const process = {
  argv: [],
  env: {},
  platform: 'linux',
  // Libraries choose their code paths by these, and Node's are the ones that work here.
  version: 'v24.0.0',
  versions: { node: '24.0.0' },
  stdout: output(1),
  stderr: output(2),
  cwd: () => '/',
  emitWarning() {},
  nextTick: (callback, ...values) => void Promise.resolve().then(() => callback(...values)),
};

refuse(process, 'process', 'binding chdir dlopen exit kill memoryUsage');
