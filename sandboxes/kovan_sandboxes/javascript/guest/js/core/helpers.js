import { facts } from './data/view.js';
import { explained, misuse } from './errors.js';
import { request } from './requests.js';

const RELAYED = `httpRequest request prepareBinaryData setBinaryDataBuffer assertBinaryData getBinaryDataBuffer
  binaryToString`.split(/\s+/);
const READS_A_FIELD = ['assertBinaryData', 'getBinaryDataBuffer'];
const UNSUPPORTED = `httpRequestWithAuthentication requestWithAuthenticationPaginated copyBinaryFile createReadStream
  getBinaryStream binaryToBuffer getBinaryMetadata getStoragePath getBinaryPath writeContentToFile copyInputItems
  returnJsonArray normalizeItems getSSHClient createDeferredPromise constructExecutionMetaData`.split(/\s+/);

// n8n knows a Buffer only as a list of numbers. kovan's engine also takes base64, which is far quicker.
const packed = (value) =>
  Buffer.isBuffer(value) && facts().base64Buffers ? { type: 'Buffer', base64: value.toString('base64') } : value;

function unpacked(answer) {
  if (answer?.type !== 'Buffer') return answer;
  if (typeof answer.base64 === 'string' && facts().base64Buffers) return Buffer.from(answer.base64, 'base64');
  if (answer.data instanceof Uint8Array) return Buffer.from(answer.data.buffer); // as the wasm guest reads the list
  return Array.isArray(answer.data) ? Buffer.from(answer.data) : answer;
}

function causeOf(name, [index, field]) {
  if (!READS_A_FIELD.includes(name)) return `helpers.${name} failed`;
  const which = typeof field === 'string' ? `the binary field '${field}'` : 'a file';
  return `helpers.${name} could not read ${which} of item ${index}`;
}

const relayed = (name) =>
  async function (...values) {
    const site = new Error();
    try {
      return unpacked(await request(`helpers.${name}`, values.map(packed)));
    } catch (failure) {
      // n8n sends a failure as JSON, in which a plain Error is `{}`.
      const saysEnough = failure?.message && !READS_A_FIELD.includes(name);
      throw saysEnough ? failure : explained(failure, causeOf(name, values), site);
    }
  };

const unsupported = (name) => () => {
  throw misuse(`The function "helpers.${name}" is not supported in the Code Node`);
};

export const helpers = Object.fromEntries([
  ...RELAYED.map((name) => [name, relayed(name)]),
  ...UNSUPPORTED.map((name) => [name, unsupported(name)]),
]);
