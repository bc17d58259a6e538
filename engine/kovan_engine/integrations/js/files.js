// Items' files. The engine keeps them, and a node holds a descriptor with either their base64 or an `id`.
import { Readable } from 'node:stream';

import { coreRule, n8n } from './installed.js';

export const isStream = (value) => typeof value?.pipe === 'function';

const drained = new WeakMap();

/** A stream's bytes are remembered, so that a request can be repeated with a new token. */
export async function bytesOf(body) {
  if (!isStream(body)) {
    return ArrayBuffer.isView(body) ? Buffer.from(body.buffer, body.byteOffset, body.byteLength) : Buffer.from(body);
  }
  if (!drained.has(body)) drained.set(body, drain(body));
  return drained.get(body);
}

// By events, since form-data's streams are of the oldest kind and cannot be iterated.
function drain(stream) {
  return new Promise((resolve, reject) => {
    const chunks = [];
    stream.on('data', (chunk) => chunks.push(Buffer.from(chunk)));
    stream.on('end', () => resolve(Buffer.concat(chunks))).on('error', reject);
    stream.resume();
  });
}

export function fileHelpers(context) {
  const { link } = context;
  const base64Of = async (body) => (await bytesOf(body)).toString('base64');
  const read = async (file) => Buffer.from(file.id ? await link.call('file.read', [file.id]) : file.data, 'base64');

  function assertBinaryData(index, field) {
    if (typeof field === 'object' && field && ('data' in field || 'id' in field)) return field;
    const files = context.inputItems()[index]?.binary;
    if (files?.[field]) return files[field];
    const message = files
      ? `The item has no binary field '${field}' [item ${index}]`
      : `This operation expects the node's input data to contain a binary file '${field}', but none was found [item ${index}]`;
    throw new (n8n().NodeOperationError)(context.node, message, { itemIndex: index });
  }

  return {
    assertBinaryData,
    getBinaryDataBuffer: async (index, field) => read(assertBinaryData(index, field)),
    getBinaryStream: async (id, chunkSize) => Readable.from(chunksOf(await read({ id }), chunkSize), { objectMode: false }),
    async getBinaryMetadata(id) {
      const files = context.inputItems().flatMap((item) => Object.values(item.binary ?? {}));
      const { fileName, mimeType, bytes } = files.find((file) => file.id === id) ?? {};
      return { fileName, mimeType, fileSize: bytes ?? (await read({ id })).length };
    },
    async prepareBinaryData(body, path, mimeType) {
      const name = path || body?.contentDisposition?.filename || (body?.responseUrl && new URL(body.responseUrl).pathname.slice(1));
      return link.call('file.write', [await base64Of(body), name || null, mimeType || body?.contentType || null]);
    },
    setBinaryDataBuffer: async (file, body) => Object.assign(file, await link.call('file.replace', [file, await base64Of(body)])),
    binaryToBuffer: bytesOf,
    async binaryToString(body, encoding) {
      const [bytes, name] = [await bytesOf(body), encoding ?? body?.encoding ?? 'utf8'];
      return Buffer.isEncoding(name) ? bytes.toString(name).replace(/^\ufeff/, '') : new TextDecoder(name).decode(bytes);
    },
    detectBinaryEncoding: (bytes) => coreRule('detectBinaryEncoding')(bytes),
  };
}

function* chunksOf(bytes, size = 1 << 16) {
  for (let start = 0; start < bytes.length; start += size) yield bytes.subarray(start, start + size);
}
