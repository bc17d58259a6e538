// Static and custom data: what a task hands back besides its result.
import { misuse } from '../errors.js';
import { ask, facts } from './view.js';

let staticData;
const asFirstRead = new Map();
let wroteCustomData = false;

export function getWorkflowStaticData(kind) {
  if (kind !== 'global' && kind !== 'node') {
    throw misuse('Unknown context type. Only `global` and `node` are supported.');
  }
  const key = kind === 'global' ? kind : `node:${facts().node.name}`;
  const data = ((staticData ??= ask('staticData'))[key] ??= {});
  if (!asFirstRead.has(key)) asFirstRead.set(key, JSON.stringify(data));
  return data;
}

export const customData = {
  set(key, value) {
    ask('setCustomData', key, value);
    wroteCustomData = true;
  },
  setAll(values) {
    for (const [key, value] of Object.entries(values)) customData.set(key, value);
  },
  get: (key) => ask('customData')[key],
  getAll: () => ask('customData'),
};

const quoteBigIntegers = (key, value) => (typeof value === 'bigint' ? String(value) : value);

export function withStoredData(result) {
  const isChanged = ([key, before]) => JSON.stringify(staticData[key], quoteBigIntegers) !== before;
  return {
    result,
    customData: wroteCustomData ? ask('customData') : undefined,
    staticData: staticData && [...asFirstRead].some(isChanged) ? staticData : undefined,
  };
}
