// `fetch` with its `Headers` and `Response`. `core/helper-fetch.js` makes the requests.
import { URL, URLSearchParams } from 'url';
import { checkMayFetch, fetchThroughHelper } from '../core/helper-fetch.js';
import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { randomUUID } from '../modules/crypto/random.js';
import { unlessAborted } from './abort.js';
import { Buffer, bytesOf } from './buffer.js';
import { iterateByEntries, tag } from './define.js';
import { FormData } from './form-data.js';
import { refuse, unavailable } from './node-errors.js';
import { TextDecoder } from './text-codecs.js';

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;

function headerName(name) {
  if (!TOKEN.test(name)) throw new TypeError(`"${name}" is an invalid header name.`);
  return `${name}`.toLowerCase();
}

function headerValue(value) {
  const text = `${value}`.replace(/^[\t\n\r ]+|[\t\n\r ]+$/g, '');
  if (/[\0\r\n\u0100-\uffff]/.test(text)) throw new TypeError(`"${text}" is an invalid header value.`);
  return text;
}

export class Headers {
  #values = new Map();

  constructor(init = {}) {
    for (const [name, value] of init[Symbol.iterator] ? init : Object.entries(init)) this.append(name, value);
  }

  append(name, value) {
    const key = headerName(name);
    this.#values.set(key, [...(this.#values.get(key) ?? []), headerValue(value)]);
  }

  set(name, value) {
    this.#values.set(headerName(name), [headerValue(value)]);
  }

  delete(name) {
    this.#values.delete(headerName(name));
  }

  has(name) {
    return this.#values.has(headerName(name));
  }

  get(name) {
    const key = headerName(name);
    return this.#values.get(key)?.join(key === 'cookie' ? '; ' : ', ') ?? null;
  }

  getSetCookie() {
    return [...(this.#values.get('set-cookie') ?? [])];
  }

  *entries() {
    for (const name of [...this.#values.keys()].sort()) {
      for (const value of name === 'set-cookie' ? this.getSetCookie() : [this.get(name)]) yield [name, value];
    }
  }
}

iterateByEntries(Headers);

function multipart(form) {
  const boundary = `----formdata-${randomUUID()}`;
  const withCrLf = (text) => text.replace(/\r\n?|\n/g, '\r\n');
  const parts = [...form].map(([name, value]) => {
    const quoted = withCrLf(name).replace(/[\r\n"]/g, encodeURIComponent);
    return `--${boundary}\r\nContent-Disposition: form-data; name="${quoted}"\r\n\r\n${withCrLf(value)}\r\n`;
  });
  return [`${parts.join('')}--${boundary}--\r\n`, `multipart/form-data; boundary=${boundary}`];
}

/** A body's text or bytes, and the type that goes with its kind. */
function contentOf(body) {
  if (body instanceof URLSearchParams) return [`${body}`, 'application/x-www-form-urlencoded;charset=UTF-8'];
  if (body instanceof FormData) return multipart(body);
  if (body[Symbol.asyncIterator]) throw unavailable('A stream as a body');
  const bytes = bytesOf(body);
  return bytes ? [bytes] : [`${body}`, 'text/plain;charset=UTF-8'];
}

/** Gives the body's content, or null, and gives `headers` a type for it if they have none. */
function typedContent(body, headers) {
  if (body == null) return null;
  const [content, type] = contentOf(body);
  if (type && !headers.has('content-type')) headers.set('content-type', type);
  return content;
}

export class Response {
  #content;
  bodyUsed = false;
  redirected = false;
  type = 'default';
  url = '';

  constructor(body, { status = 200, statusText = '', headers } = {}) {
    Object.assign(this, { status, statusText, ok: status >= 200 && status < 300, headers: new Headers(headers) });
    this.#content = typedContent(body, this.headers);
  }

  static json(value, init = {}) {
    const headers = new Headers(init.headers);
    if (!headers.has('content-type')) headers.set('content-type', 'application/json');
    return new Response(JSON.stringify(value), { ...init, headers });
  }

  get body() {
    if (this.#content === null) return null;
    throw unavailable('Response.body, a ReadableStream,');
  }

  async bytes() {
    if (this.bodyUsed) throw new TypeError('Body is unusable: Body has already been read');
    this.bodyUsed = this.#content !== null;
    return new Uint8Array(typeof this.#content === 'string' ? Buffer.from(this.#content) : (this.#content ?? 0));
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    return new TextDecoder().decode(await this.bytes());
  }

  async json() {
    return JSON.parse(await this.text());
  }

  clone() {
    if (this.bodyUsed) throw new TypeError('Response.clone: Body has already been consumed.');
    const { redirected, type, url } = this;
    return Object.assign(new Response(this.#content, this), { redirected, type, url });
  }
}

refuse(Response.prototype, 'Response', 'blob formData');
refuse(Response, 'Response', 'error redirect');
tag(Headers, 'Headers');
tag(Response, 'Response');

const RUNTIME = { URL, Response, isUtf8: native.isUtf8, unlessAborted, unavailable };

export async function fetch(resource, init) {
  checkMayFetch();
  const { method = 'GET', headers, body, redirect = 'follow', signal, ...rest } = init ?? {};
  for (const name of ['dispatcher', 'integrity']) if (rest[name]) throw unavailable(`The fetch option ${name}`);
  const sent = { url: URL.parse(`${resource}`), method: `${method}`.toUpperCase(), headers: new Headers(headers) };
  if (!sent.url) throw new TypeError(`Failed to parse URL from ${resource}`);
  callHost('willFetch', sent.url.hostname, sent.url.port || (sent.url.protocol === 'https:' ? '443' : '80'));
  if (body != null) {
    if (['GET', 'HEAD'].includes(sent.method)) throw new TypeError('Request with GET/HEAD method cannot have body.');
    sent.body = typedContent(body, sent.headers);
  }
  return fetchThroughHelper(sent, { redirect, signal }, RUNTIME);
}
