// n8n's protocol carries a Buffer as JSON: `{"type":"Buffer","data":[104,105]}`. An array of those numbers would take
// eight times the Buffer's memory, so a helper's long arguments and answers go straight between the text and the bytes.
// `c/engine/byte_lists.c` does the same for wasm.
const OPENING = '{"type":"Buffer","data":[';
const CLOSING = ']}';
const LONE_ANSWER = /^\[\[(\d+),true,\{"type":"Buffer","data":\[/;
const LONG = 1 << 12;
const [COMMA, ZERO] = Buffer.from(',0');
const { toJSON } = Buffer.prototype;

export const isLongBuffer = (value) => Buffer.isBuffer(value) && value.length >= LONG && value.toJSON === toJSON;

/** A list as JSON. `encode` writes the members that are not long Buffers. */
export function encodeWithByteLists(values, encode) {
  const written = Array.from(values, (value) => (isLongBuffer(value) ? undefined : encode([value]).subarray(1, -1)));
  const room = (part, index) => 1 + (part?.length ?? OPENING.length + 4 * values[index].length + CLOSING.length);
  const text = Buffer.allocUnsafe(written.map(room).reduce((sum, size) => sum + size, 1));
  let at = 0;
  written.forEach((part, index) => {
    at += text.write(index ? ',' : '[', at);
    if (part) at += part.copy(text, at);
    else {
      at = writeBytes(values[index], text, at + text.write(OPENING, at)) - 1;
      at += text.write(CLOSING, at);
    }
  });
  return text.subarray(0, at + text.write(']', at));
}

/** Writes each byte with a comma after it, and gives the end. No branch depends on a number's length. */
function writeBytes(bytes, text, at) {
  const spellings = Array.from({ length: 256 }, (_, byte) => `${byte},`);
  const words = Int32Array.from(spellings, (spelling) => Buffer.from(spelling.padEnd(4)).readInt32LE());
  const lengths = Uint8Array.from(spellings, (spelling) => spelling.length);
  const view = new DataView(text.buffer, text.byteOffset, text.length);
  for (let index = 0; index < bytes.length; index++) {
    view.setInt32(at, words[bytes[index]], true);
    at += lengths[bytes[index]];
  }
  return at;
}

/** The host's list of answers, if it has just one and that is a long Buffer. Its `data` is then a Uint8Array. */
export function decodeLoneByteList(text) {
  const head = text.length >= LONG && LONE_ANSWER.exec(text.toString('latin1', 0, 64));
  const end = text.length - `${CLOSING}]]`.length;
  const data = head && text.toString('latin1', end) === `${CLOSING}]]` && readBytes(text, head[0].length, end);
  return data ? [[Number(head[1]), true, { type: 'Buffer', data }]] : undefined;
}

/** Undefined for a list of anything but bytes. The text is known to be JSON. */
function readBytes(text, start, end) {
  const bytes = new Uint8Array((end - start + 1) >> 1);
  let [count, value] = [0, 0];
  for (let at = start; at < end; at++) {
    const digit = text[at] - ZERO;
    if (digit === COMMA - ZERO) {
      bytes[count++] = value;
      value = 0;
    } else if (digit < 0 || digit > 9 || (value = value * 10 + digit) > 255) return undefined;
  }
  bytes[count++] = value;
  return bytes.slice(0, count);
}
