// `helpers.httpRequest` and the older `helpers.request`. The engine makes the request (`integrations/requests.py`).
// This side turns Node's kinds of body into bytes, and the response into what nodes expect of axios.
import { basename } from 'node:path';
import { Readable } from 'node:stream';

import { bytesOf, isStream } from './files.js';
import { n8n } from './installed.js';

const isFormData = (body) => isStream(body) && typeof body.getHeaders === 'function';
const isBytes = (body) => ArrayBuffer.isView(body) || body instanceof ArrayBuffer || isStream(body);
const isEmpty = (body) => body == null || (isBytes(body) ? body.length === 0 : Object.keys(body).length === 0);
const headerName = (headers, wanted) => Object.keys(headers).find((name) => name.toLowerCase() === wanted);

function setContentType(headers, value) {
  delete headers[headerName(headers, 'content-type')];
  headers['Content-Type'] = value;
}

export function dropEmptyBody(options) {
  const takesNone = ['GET', 'HEAD', 'OPTIONS'].includes(options.method ?? 'GET');
  if (takesNone && isEmpty(options.body)) delete options.body;
}

/** JSON would turn NaN into null, and a vendor may take the empty value that gives for no filter at all. */
const keepingNaN = ([name, value]) => [name, typeof value === 'number' && !Number.isFinite(value) ? String(value) : value];

const encoded = async (body) => ({ base64: (await bytesOf(body)).toString('base64') });

async function formField(field) {
  if (Array.isArray(field)) return Promise.all(field.map(formField));
  const { value, options = {} } = field?.options && 'value' in field ? field : { value: field };
  const { filename = value?.path && basename(value.path), contentType } = typeof options === 'string' ? { filename: options } : options;
  if (!isBytes(value) && !filename && !contentType) return value;
  return { upload: { ...(await encoded(isBytes(value) ? value : String(value))), name: filename, type: contentType } };
}

/** `agentOptions` are those of Node's HTTPS agent, where PEM may be text, a Buffer or a list of them. */
function tlsOptions({ cert, key, ca, pfx, passphrase = '', rejectUnauthorized }) {
  if (pfx) throw new Error('kovan takes a client certificate only as PEM, in cert and key, and not as pfx.');
  const pem = (given) => [given ?? []].flat().join('\n');
  return {
    ...((cert || ca) && { clientCertificate: { cert: pem(cert), key: pem(key), ca: pem(ca), passphrase } }),
    ...(rejectUnauthorized === false && { rejectUnauthorized, skipSslCertificateValidation: true }),
  };
}

/** The options as JSON, and the body apart if JSON cannot hold it. */
async function sendable({ body, formData, abortSignal, agentOptions, ...rest }) {
  const options = { ...rest, headers: { ...rest.headers } };
  const { headers } = options;
  if (options.qs?.constructor === Object) options.qs = Object.fromEntries(Object.entries(options.qs).map(keepingNaN));
  const declared = headers[headerName(headers, 'content-type')];
  if (agentOptions) Object.assign(options, tlsOptions(agentOptions));
  if (isFormData(formData)) [body, formData] = [formData, undefined];
  if (body instanceof FormData) {
    const written = new Response(body);
    setContentType(headers, written.headers.get('content-type'));
    return [options, await encoded(await written.arrayBuffer())];
  }
  const hasFields = String(declared).includes('multipart/form-data') && typeof body === 'object' && !isBytes(body);
  if (isFormData(body)) setContentType(headers, body.getHeaders()['content-type']);
  else if (formData || hasFields) {
    const fields = Object.entries({ ...(hasFields ? body : {}), ...formData });
    const parts = await Promise.all(fields.map(async ([name, field]) => [name, await formField(field)]));
    return [options, { parts: Object.fromEntries(parts) }];
  }
  if (body instanceof URLSearchParams) {
    setContentType(headers, declared ?? 'application/x-www-form-urlencoded');
    return [options, await encoded(body.toString())];
  }
  return isBytes(body) ? [options, await encoded(body)] : [{ ...options, body }, null];
}

async function exchange(link, helper, options, wantsBytes) {
  for (const name of ['url', 'uri', 'baseURL']) if (options[name] instanceof URL) options[name] = String(options[name]);
  try {
    const response = await link.call('http.request', [helper, ...(await sendable(options)), wantsBytes]);
    return { ...response, body: wantsBytes ? Buffer.from(response.body, 'base64') : response.body };
  } catch (failure) {
    if (failure instanceof Error) throw failure;
    throw Object.assign(new Error(failure.message), { code: failure.code, description: failure.description });
  }
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** As Node's `IncomingMessage`, with what n8n adds to one. */
function asStream({ body, headers, status, url, fileName }) {
  const [contentType, charset] = (headers['content-type'] ?? '').toLowerCase().split(/\s*;\s*(?:charset=)?/);
  const contentDisposition = headers['content-disposition'] && { filename: fileName };
  const facts = { headers, statusCode: status, responseUrl: url, contentType, encoding: charset, contentDisposition };
  return Object.assign(Readable.from([body], { objectMode: false }), facts);
}

class AxiosError extends Error {
  name = 'AxiosError';

  constructor(message, { status, reason, headers }, more) {
    super(message);
    const code = status >= 400 && status < 500 ? 'ERR_BAD_REQUEST' : 'ERR_BAD_RESPONSE';
    Object.assign(this, { isAxiosError: true, code, status, response: { status, statusText: reason, headers } }, more);
  }

  toJSON() {
    const { message, name, stack, code, status } = this;
    return { message, name, stack, code, status };
  }
}

const succeeded = ({ status }) => status >= 200 && status < 300;
const inFull = ({ headers, status, reason }, body) => ({ body, headers, statusCode: status, statusMessage: reason });

function checkDomain({ allowedDomains, url, uri, baseURL }) {
  const target = URL.canParse(url ?? uri) ? (url ?? uri) : baseURL;
  if (allowedDomains && !n8n().isDomainAllowed({ url: String(target), allowedDomains })) {
    throw new Error(`The credential may not be sent to ${new URL(target).host}. Add the host to its allowedDomains.`);
  }
}

export async function httpRequest(link, given) {
  const options = { ...given };
  dropEmptyBody(options);
  if (options.method?.toUpperCase() === 'GET') delete options.body;
  checkDomain(options);
  const { encoding = 'json', ignoreHttpStatusErrors: ignored } = options;
  const response = await exchange(link, 'helpers.httpRequest', options, ['arraybuffer', 'stream'].includes(encoding));
  const shape = { json: () => parsed(response.body), stream: () => asStream(response) }[encoding];
  const body = shape ? shape() : response.body;
  if (ignored?.except ? ignored.except.includes(response.status) : !(ignored || succeeded(response))) {
    const error = new AxiosError(`Request failed with status code ${response.status}`, response);
    error.response.data = body;
    throw error;
  }
  return options.returnFullResponse ? inFull(response, body) : body;
}

export async function request(link, first, second) {
  const options = typeof first === 'string' ? { uri: first, ...second } : { ...first };
  checkDomain(options);
  const wantsBytes = Boolean(options.useStream) || options.encoding === null;
  const response = await exchange(link, 'helpers.request', options, wantsBytes);
  const data = options.json && !wantsBytes ? parsed(response.body) : response.body;
  if (options.simple !== false && !succeeded(response)) {
    const error = wantsBytes ? data.toString() : data;
    throw new AxiosError(`${response.status} - ${JSON.stringify(error)}`, response, { statusCode: response.status, error });
  }
  const body = options.useStream ? asStream(response) : data === '' ? undefined : data;
  if (!options.resolveWithFullResponse) return body;
  return { ...inFull(response, body), request: { res: { responseUrl: response.url } } };
}
