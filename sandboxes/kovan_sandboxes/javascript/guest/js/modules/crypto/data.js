// How the functions of `crypto` take and give data.
import { Buffer, Bytes, bytesOf } from '../../platform/buffer.js';
import { UTF8, findEncoding } from '../../platform/encodings.js';
import { wrongType } from '../../platform/node-errors.js';

export const NO_BYTES = new Bytes(0);

export function toBytes(name, value, encoding) {
  if (typeof value === 'string') return new Bytes(((encoding && findEncoding(encoding)) || UTF8).read(value));
  const bytes = value instanceof Uint8Array ? value : bytesOf(value);
  const kinds = `of type string or an instance of ${name === 'data' ? '' : 'ArrayBuffer, '}Buffer, TypedArray, or DataView`;
  if (!bytes) throw wrongType(name, kinds, value);
  return bytes;
}

/** Text in an encoding, or else a Buffer. */
export const output = (bytes, encoding) => (encoding && findEncoding(encoding)?.write(bytes)) ?? bytesOf(bytes);

/** The message that `update` collects piece by piece. Text stays text, which the native hashes read in place. */
export class Message {
  #pieces = [];

  add(data, encoding) {
    const isText = typeof data === 'string';
    if (isText && (encoding === undefined || encoding === 'utf8')) this.#pieces.push(data);
    else this.#pieces.push(isText ? toBytes('data', data, encoding) : new Bytes(toBytes('data', data)));
  }

  get whole() {
    return this.#pieces.length === 1
      ? this.#pieces[0]
      : Buffer.concat(this.#pieces.map((piece) => toBytes('data', piece)));
  }
}

/** Node's asynchronous form of a function: the same work, with its outcome given to a callback. */
export const withCallback =
  (work) =>
  (...given) => {
    const callback = given.pop();
    if (typeof callback !== 'function') throw wrongType('callback', 'of type function', callback);
    let outcome;
    try {
      outcome = [null, work(...given)];
    } catch (error) {
      outcome = [error];
    }
    setImmediate(callback, ...outcome);
  };

/** For functions that are asynchronous only when they are given a callback. */
export const maybeWithCallback =
  (work) =>
  (...given) =>
    typeof given.at(-1) === 'function' ? withCallback(work)(...given) : work(...given);
