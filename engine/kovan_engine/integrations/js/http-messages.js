// The request and the response that a node's `webhook()` gets: as much of Express's as nodes use, with no socket.
import { randomUUID } from 'node:crypto';
import { STATUS_CODES } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';

const SHORT_TYPES = { json: 'application/json', html: 'text/html', text: 'text/plain', txt: 'text/plain', xml: 'application/xml' };

export class Request extends Readable {
  uploads = new Map(); // the bytes of each, by the path that the node is told. No file is there
  #unread;

  /** See `described` in `hosting/web/package_calls.py`. */
  constructor({ target, content, body, uploads, mediaType, ...plain }) {
    super();
    this.rawBody = this.#unread = Buffer.from(content, 'base64');
    Object.assign(this, plain, { url: target, originalUrl: target, path: target.split('?')[0], ips: [] });
    this.contentType = mediaType || undefined;
    this.body = mediaType === 'multipart/form-data' ? { data: body ?? {}, files: this.#files(uploads) } : (body ?? {});
  }

  #files(uploads) {
    const file = ([originalFilename, mimetype, content]) => {
      const [newFilename, bytes] = [randomUUID(), Buffer.from(content, 'base64')];
      const filepath = join(tmpdir(), newFilename);
      this.uploads.set(filepath, bytes);
      return { filepath, newFilename, originalFilename, mimetype, size: bytes.length };
    };
    return Object.fromEntries(Object.entries(uploads).map(([name, all]) => [name, all.length > 1 ? all.map(file) : file(all[0])]));
  }

  _read() {
    if (this.#unread.length) this.push(this.#unread);
    this.push(null);
  }

  header(name) {
    return this.headers[name.toLowerCase()];
  }

  get(name) {
    return this.header(name);
  }

  async readRawBody() {}
}

/** The caller gets it once `webhook()` has returned, and any execution is stored. */
export class Response extends Writable {
  statusCode = 200;
  locals = {};
  #headers = new Map();
  #chunks = [];
  #rendered = {};

  sent() {
    const headers = Object.fromEntries([...this.#headers].map(([name, value]) => [name, [value].flat().join(', ')]));
    return { status: Number(this.statusCode), headers, base64: Buffer.concat(this.#chunks).toString('base64'), ...this.#rendered };
  }

  _write(chunk, _, done) {
    this.#chunks.push(chunk);
    done();
  }

  get headersSent() {
    return this.writableEnded || this.#chunks.length > 0;
  }

  status(code) {
    this.statusCode = code;
    return this;
  }

  setHeader(name, value) {
    this.#headers.set(name.toLowerCase(), value);
    return this;
  }

  getHeader(name) {
    return this.#headers.get(name.toLowerCase());
  }

  removeHeader(name) {
    this.#headers.delete(name.toLowerCase());
  }

  set(name, value) {
    for (const pair of typeof name === 'string' ? [[name, value]] : Object.entries(name ?? {})) this.setHeader(...pair);
    return this;
  }

  header(name, value) {
    return this.set(name, value);
  }

  type(kind) {
    return this.setHeader('content-type', SHORT_TYPES[kind] ?? kind);
  }

  contentType(kind) {
    return this.type(kind);
  }

  writeHead(code, ...rest) {
    return this.status(code).set(rest.find((each) => typeof each === 'object'));
  }

  flushHeaders() {}

  send(body) {
    if (body == null) return this.end();
    if (typeof body === 'string') return this.#finish(body, 'text/html; charset=utf-8');
    return ArrayBuffer.isView(body) ? this.#finish(body, 'application/octet-stream') : this.json(body);
  }

  json(value) {
    return this.#finish(JSON.stringify(value) ?? '', 'application/json; charset=utf-8');
  }

  sendStatus(code) {
    return this.status(code).#finish(STATUS_CODES[code] ?? String(code), 'text/plain; charset=utf-8');
  }

  redirect(...given) {
    return this.writeHead(given.length > 1 ? given[0] : 302, { location: given.at(-1) }).end();
  }

  render(view, viewData) {
    this.#rendered = { view, viewData };
    this.end();
  }

  #finish(body, usualType) {
    if (!this.getHeader('content-type')) this.type(usualType);
    return this.end(body);
  }
}
