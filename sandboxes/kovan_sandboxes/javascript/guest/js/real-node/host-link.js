// Host calls, over a blocking socket. `kovan_sandboxes/node/link.py` is the other end, and has the format.
import { readSync, writeSync } from 'node:fs';
import process from 'node:process';

const CALLS = 3;
const [JSON_REPLY, BYTES_REPLY] = [0, 1];
const REQUEST_HEAD = 12;
const REPLY_HEAD = 8;
const { parse, stringify } = JSON;

function write(bytes) {
  for (let sent = 0; sent < bytes.length; ) sent += writeSync(CALLS, bytes, sent);
}

function read(length) {
  const bytes = Buffer.allocUnsafe(length);
  for (let filled = 0, count; filled < length; filled += count) {
    count = readSync(CALLS, bytes, filled, length - filled);
    if (!count) process.reallyExit(0); // the host has gone, and so nobody awaits a result
  }
  return bytes;
}

/** `request` is a name and arguments, of which one may be bytes. A failure is thrown as data. */
export function callHost(request) {
  const position = request.findIndex((part) => part instanceof Uint8Array);
  const attached = request[position];
  const message = Buffer.from(' '.repeat(REQUEST_HEAD) + stringify(attached ? request.with(position, null) : request));
  message.writeUInt32LE(message.length - REQUEST_HEAD, 0);
  message.writeUInt32LE(attached ? position : 0, 4);
  message.writeUInt32LE(attached?.length ?? 0, 8);
  write(message);
  if (attached) write(attached);

  const head = read(REPLY_HEAD);
  const kind = head.readUInt32LE(0);
  const reply = read(head.readUInt32LE(4));
  if (kind === BYTES_REPLY) return reply;
  if (kind === JSON_REPLY) return parse(reply.toString());
  throw parse(reply.toString());
}
