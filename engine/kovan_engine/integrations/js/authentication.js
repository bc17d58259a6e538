// Requests that carry a credential. The engine keeps refresh tokens and sessions, and renews each once for all.
import { bytesOf, isStream } from './files.js';
import { coreRule, n8n } from './installed.js';
import { mapTemplates } from './expressions.js';
import { dropEmptyBody, httpRequest, request } from './requests.js';

const EXPIRY_MARGIN_MS = 60_000;

const statusOf = (outcome) => outcome?.response?.status ?? outcome?.statusCode;
const isAmong = (status, codes) => [codes].flat().map(Number).includes(status);
const valueAt = (data, path) => path?.split('.').reduce((inner, key) => inner?.[key], data);

/** The request helpers of one context. */
export function requestHelpers(context) {
  const { link } = context;
  const current = (options) => httpRequest(link, options);
  const legacy = (...given) => request(link, ...given);
  return {
    httpRequest: current,
    request: legacy,
    httpRequestWithAuthentication: (type, options, more) =>
      withCredential(context, current, type, options, more).catch((error) => {
        throw new (n8n().NodeApiError)(context.getNode(), error);
      }),
    requestWithAuthentication: (type, options, more, index) =>
      withCredential(context, legacy, type, options, { ...more, index, renewsAfterAnyFailure: true }).catch((error) => {
        throw error instanceof n8n().ExecutionBaseError ? error : new (n8n().NodeApiError)(context.getNode(), error);
      }),
    requestOAuth1: (type, options) => withOAuth1(context, legacy, type, options),
    requestOAuth2: (type, options, more) => withOAuth2(context, legacy, type, options, more),
    refreshOAuth2Token: async (type, more) => {
      const { access_token: refused } = await tokenFor(context, type, more);
      return tokenFor(context, type, more, refused);
    },
    requestWithAuthenticationPaginated(options, index, pagination, ...rest) {
      const evaluate = (value, itemIndex, runIndex, data, names) =>
        mapTemplates(value, (template) => context.templates.valueWith(template, itemIndex, names));
      const paginate = coreRule('requestWithAuthenticationPaginated');
      return paginate.call(context, options, index, pagination, evaluate, context.node, ...rest);
    },
  };
}

/** A request may be sent twice, and a stream can be read only once. */
async function repeatable(options) {
  dropEmptyBody(options);
  const keep = async (holder, key) => {
    const value = holder[key];
    if (isStream(value)) await bytesOf(value);
    else if (holder !== options && value && typeof value === 'object' && !ArrayBuffer.isView(value)) {
      for (const inner of Object.keys(value)) await keep(value, inner);
    }
  };
  await keep(options, 'body');
  await keep({ formData: options.formData }, 'formData');
}

async function withCredential(context, send, name, options, more = {}) {
  const type = context.credentialType(name);
  if (type.lineage.includes('oAuth1Api')) return withOAuth1(context, send, name, options);
  if (type.lineage.includes('oAuth2Api')) return withOAuth2(context, send, name, options, more.oauth2);
  await repeatable(options);
  const data = await context.getCredentials(name, more.index);
  const logIn = async (refused) => Object.assign(data, await context.renew('credential.session', name, refused));
  if (type.sessionField && !data[type.sessionField]) await logIn(null);
  try {
    return await send(await type.authenticate(data, options));
  } catch (error) {
    const status = statusOf(error);
    const isRefusal = isAmong(status, more.preAuthenticationRetryStatusCode ?? 401);
    // A server that failed otherwise may have acted on the request, so only one that turned it down gets it again.
    if (!type.sessionField || !(isRefusal || (more.renewsAfterAnyFailure && status >= 400 && status < 500))) throw error;
    await logIn(data[type.sessionField]);
    return send(await type.authenticate(data, options));
  }
}

async function withOAuth1(context, send, name, options) {
  dropEmptyBody(options);
  const url = options.url ?? options.uri;
  const signed = [options.method ?? 'GET', url, { ...options.qs, ...options.form }];
  const Authorization = await context.link.call('credential.oauth1', [context.node.name, name, ...signed]);
  return send({ ...options, headers: { ...options.headers, Authorization } });
}

async function tokenFor(context, name, more, refused = null) {
  const inBody = Boolean(more?.includeCredentialsOnRefreshOnBody);
  return (await context.renew('credential.oauth2', name, refused, inBody)).oauthTokenData;
}

async function withOAuth2(context, send, name, options, more = {}) {
  await repeatable(options);
  const data = await context.getCredentials(name);
  const type = context.credentialType(name);
  let token = await tokenFor(context, name, more);

  async function attempt() {
    const given = { ...data, oauthTokenData: token };
    const { oauthTokenData = token } = await type.logIn(given, context.helpers.httpRequest);
    return send(withToken({ ...options, rejectUnauthorized: !data.ignoreSSLIssues }, oauthTokenData, more));
  }

  function isExpiry(outcome) {
    const status = statusOf(outcome);
    // Some vendors answer an expired token with 403 or 404, which they also give for a missing record.
    const isFresh = Number(token.n8n_expires_at) > Date.now() + EXPIRY_MARGIN_MS;
    if (more.skipTokenRefresh || (more.skipRefreshWhileTokenIsFresh && isFresh && status !== 401)) return false;
    return isAmong(status, data.tokenExpiredStatusCode ?? more.tokenExpiredStatusCode ?? 401);
  }

  try {
    const response = await attempt();
    if (!(options.resolveWithFullResponse && options.simple === false && isExpiry(response))) return response;
  } catch (error) {
    if (!isExpiry(error)) throw error;
  }
  token = await tokenFor(context, name, more, token.access_token ?? '');
  return attempt();
}

function withToken(options, token, { property, tokenType, keepBearer, keyToIncludeInAccessTokenHeader: header }) {
  const secret = valueAt(token, property) || token.accessToken || token.access_token;
  if (!secret) throw new Error('The credential has no access token. Run `kovan credentials connect`.');
  const headers = { ...options.headers, ...(header && { [header]: secret }) };
  if ((tokenType || token.tokenType || token.token_type || 'bearer').toLowerCase() !== 'bearer') {
    return { ...options, headers, qs: { ...options.qs, access_token: secret } };
  }
  return { ...options, headers: { ...headers, Authorization: keepBearer === false ? secret : `Bearer ${secret}` } };
}
