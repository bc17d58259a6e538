// What the engine asks of a credential's type, apart from any node. See `integrations/credential_types.py`.
import { credentialType } from './credentials.js';
import { evaluateOwn } from './expressions.js';
import { oauth2OptionsOf } from './installed.js';
import { httpRequest } from './requests.js';

const typeOf = ({ type, places }) => credentialType(type, places);

export function resolveCredential(job) {
  const type = typeOf(job);
  const { test, authenticate } = type.definition;
  const data = type.withDefaults(job.data);
  const isOwnOAuth2 = type.lineage.includes('oAuth2Api') && job.places[job.type].package === 'n8n-nodes-base';
  return {
    data,
    lineage: type.lineage,
    fields: type.properties.filter((each) => each.type !== 'notice').map(fieldOf),
    oauth2: (isOwnOAuth2 && oauth2OptionsOf(job.type)) || undefined,
    logsIn: Boolean(type.definition.preAuthentication),
    sessionField: type.sessionField || undefined,
    signs: Boolean(authenticate),
    signsByCode: typeof authenticate === 'function',
    test: test?.request && { ...test, request: evaluateOwn(test.request, { $credentials: data }) },
  };
}

const fieldOf = ({ name, type, typeOptions, options, default: usual, displayOptions }) => ({
  name,
  default: usual,
  choices: type === 'options' ? options?.map(({ value }) => value) : undefined,
  isSecret: Boolean(typeOptions?.password),
  isAsked: ['string', 'number', 'boolean', 'options', 'json'].includes(type),
  shownIf: displayOptions?.show,
  hiddenIf: displayOptions?.hide,
});

export const logIn = (job, link) => typeOf(job).logIn(job.data, (options) => httpRequest(link, options));

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const isFields = (value) => typeof value === 'object' && value !== null && !Array.isArray(value) && !Buffer.isBuffer(value);
const changed = (old, now) => Object.fromEntries(Object.entries(now).filter(([name, value]) => !isSame(old?.[name], value)));

/** Gives only what the type has changed, so that the rest keeps its exact numbers. `bodyBytes` is a body in base64. */
export async function authenticate(job) {
  const { bodyBytes, ...options } = { ...job.options, url: job.options.uri };
  const before = structuredClone(options);
  if (bodyBytes) options.body = Buffer.from(bodyBytes, 'base64');
  const { url, uri, body, headers, qs, auth } = await typeOf(job).authenticate(job.data, options);
  return {
    url: [url, uri].find((each) => each && each !== before.uri),
    headers: changed(before.headers, headers ?? {}),
    query: changed(before.qs, qs ?? {}),
    droppedQuery: Object.keys(before.qs).filter((name) => qs?.[name] === undefined),
    fields: isFields(body) ? changed(before.body, body) : undefined,
    text: typeof body === 'string' && body !== before.body ? body : undefined,
    user: auth ? (auth.username ?? auth.user ?? '') : undefined,
    password: auth?.password ?? auth?.pass,
    isDigest: auth?.sendImmediately === false,
  };
}
