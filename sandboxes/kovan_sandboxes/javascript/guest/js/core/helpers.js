import { misuse } from './errors.js';
import { request } from './event-loop.js';

const RELAYED = `httpRequest request prepareBinaryData setBinaryDataBuffer assertBinaryData getBinaryDataBuffer
  binaryToString`.split(/\s+/);
const UNSUPPORTED = `httpRequestWithAuthentication requestWithAuthenticationPaginated copyBinaryFile createReadStream
  getBinaryStream binaryToBuffer getBinaryMetadata getStoragePath getBinaryPath writeContentToFile copyInputItems
  returnJsonArray normalizeItems getSSHClient createDeferredPromise constructExecutionMetaData`.split(/\s+/);

const relayed =
  (name) =>
  async (...values) => {
    const answer = await request(`helpers.${name}`, values);
    return answer?.type === 'Buffer' && Array.isArray(answer.data) ? Buffer.from(answer.data) : answer;
  };

const unsupported = (name) => () => {
  throw misuse(`The function "helpers.${name}" is not supported in the Code Node`);
};

export const helpers = Object.fromEntries([
  ...RELAYED.map((name) => [name, relayed(name)]),
  ...UNSUPPORTED.map((name) => [name, unsupported(name)]),
]);
