// A script's values as JSON, in which bytes are `{"$bytes": base64}`. `kovan_sandboxes/scripts/values.py` is the twin.
const BYTES = '$bytes';
const BASE64 = /^[A-Za-z\d+/]*={0,2}$/;
const { stringify } = JSON;

function replacer(key, plain) {
  const value = this[key];
  if (value instanceof Uint8Array || value instanceof ArrayBuffer) {
    return { [BYTES]: Buffer.from(value.buffer ?? value, value.byteOffset, value.byteLength).toString('base64') };
  }
  const kind = typeof plain;
  if (kind === 'string' || kind === 'number' || kind === 'boolean' || plain == null) return plain;
  if (ArrayBuffer.isView(plain) && plain.length !== undefined) return [...plain];
  const tag = kind === 'object' ? Object.prototype.toString.call(plain).slice(8, -1) : kind;
  if (['Object', 'Array', 'String', 'Number', 'Boolean'].includes(tag)) return plain;
  throw new TypeError(`JSON cannot hold a value of type ${tag}. Convert it to an object, a list, text or a number`);
}

export const toJson = (value) => Buffer.from(stringify(value, replacer) ?? 'null');

/** Changes what was read from JSON in place. */
export function withBytes(value) {
  if (typeof value !== 'object' || value === null) return value;
  const keys = Object.keys(value);
  const text = keys.length === 1 ? value[BYTES] : undefined;
  if (typeof text === 'string' && text.length % 4 === 0 && BASE64.test(text)) return Buffer.from(text, 'base64');
  for (const key of keys) if (typeof value[key] === 'object') value[key] = withBytes(value[key]);
  return value;
}
