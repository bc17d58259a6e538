// `fetch`, over `helpers.httpRequest`: the requester makes each request, under the tenant's rules for that helper.
import { current } from './current.js';
import { request } from './requests.js';

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 20;
const BODY_HEADERS = ['content-encoding', 'content-language', 'content-length', 'content-location', 'content-type'];
const CREDENTIAL_HEADERS = ['authorization', 'cookie', 'host', 'proxy-authorization'];
// Redirects are followed here, because the helper does not say where they led, and lets credentials follow them.
const HELPER_OPTIONS = {
  encoding: 'arraybuffer',
  returnFullResponse: true,
  ignoreHttpStatusErrors: true,
  disableFollowRedirect: true,
};

/** The engine's own programs, such as SQL in Merge, bring libraries that would fetch a URL in their input. */
export function checkMayFetch() {
  if (current.settings.nodeMode === 'program') throw new ReferenceError('fetch is not defined');
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** The helper sends only text as it is, and would wrap in quotes what is labelled as JSON and is not. */
function asText(content, headers, { isUtf8, unavailable }) {
  if (typeof content !== 'string' && !isUtf8(content)) throw unavailable('A fetch body that is not UTF-8 text');
  const text = content.toString();
  if (text && headers.get('content-type')?.includes('application/json') && !isJson(text)) {
    throw unavailable('A fetch body that is labelled as JSON and is not');
  }
  return text;
}

function failed({ message = 'The request failed', code }) {
  const cause = Object.assign(new Error(message), code && { code });
  return Object.assign(new TypeError('fetch failed', { cause }), { description: message });
}

async function send({ url, method, headers, body }, signal, { Response, unavailable, unlessAborted }) {
  signal?.throwIfAborted();
  if (url.protocol !== 'http:' && url.protocol !== 'https:') throw unavailable(`fetch of a ${url.protocol} URL`);
  const options = { ...HELPER_OPTIONS, url: url.href, method, headers: Object.fromEntries(headers), body };
  const answered = request('helpers.httpRequest', [options]).catch((failure) => Promise.reject(failed(failure ?? {})));
  const answer = await unlessAborted(answered, signal);
  const received = Object.entries(answer.headers).flatMap(([name, values]) => [values].flat().map((v) => [name, v]));
  const hasBody = method !== 'HEAD' && ![204, 205, 304].includes(answer.statusCode);
  const init = { status: answer.statusCode, statusText: answer.statusMessage, headers: received };
  return new Response(hasBody ? Buffer.from(answer.body ?? '') : null, init);
}

function followRedirect(sent, { status, headers }, { URL }) {
  const url = URL.parse(headers.get('location'), sent.url.href);
  if (!url) throw failed({ message: 'The redirect names no valid URL' });
  if (url.origin !== sent.url.origin) for (const name of CREDENTIAL_HEADERS) sent.headers.delete(name);
  if (status === 303 ? sent.method !== 'HEAD' : status < 303 && sent.method === 'POST') {
    for (const name of BODY_HEADERS) sent.headers.delete(name);
    Object.assign(sent, { method: 'GET', body: undefined });
  }
  sent.url = url;
}

/**
 * `sent` is `{url, method, headers, body}`: a URL, a name, Headers, and text, a Buffer or nothing.
 * `runtime` has `URL`, `Response`, `isUtf8(bytes)`, `unlessAborted(promise, signal)` and `unavailable(what)`, an error.
 */
export async function fetchThroughHelper(sent, { redirect, signal }, runtime) {
  if (sent.body !== undefined) sent.body = asText(sent.body, sent.headers, runtime);
  if (!sent.headers.has('accept')) sent.headers.set('accept', '*/*');
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    sent.url.hash = '';
    const response = await send(sent, signal, runtime);
    if (!REDIRECTS.includes(response.status) || !response.headers.has('location') || redirect === 'manual') {
      const facts = { type: 'basic', url: sent.url.href, redirected: redirects > 0 };
      return Object.defineProperties(response, Object.getOwnPropertyDescriptors(facts));
    }
    if (redirect === 'error') throw failed({ message: 'unexpected redirect' });
    followRedirect(sent, response, runtime);
  }
  throw failed({ message: 'redirect count exceeded' });
}
