// The `process` that npm libraries see. User code has none.
import { refuse } from '../platform/node-errors.js';

export const process = {
  argv: [],
  env: {},
  platform: 'linux',
  version: 'v24.0.0', // libraries choose their code paths by it
  versions: {},
  cwd: () => '/',
  emitWarning() {},
  nextTick: (callback, ...values) => void Promise.resolve().then(() => callback(...values)),
};

refuse(process, 'process', 'binding chdir dlopen exit kill memoryUsage');
