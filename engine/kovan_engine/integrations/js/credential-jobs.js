// What the engine asks of a credential's type, apart from any node. See `integrations/credential_types.py`.
import { credentialType } from './credentials.js';
import { evaluateOwn } from './expressions.js';
import { httpRequest } from './requests.js';

const typeOf = ({ type, places }) => credentialType(type, places);

export function resolveCredential(job) {
  const type = typeOf(job);
  const { test, authenticate } = type.definition;
  const data = type.withDefaults(job.data);
  return {
    data,
    lineage: type.lineage,
    fields: type.properties.filter((each) => each.type !== 'notice').map(({ name }) => name),
    sessionField: type.sessionField || undefined,
    signs: Boolean(authenticate),
    test: test?.request && { ...test, request: evaluateOwn(test.request, { $credentials: data }) },
  };
}

export const logIn = (job, link) => typeOf(job).logIn(job.data, (options) => httpRequest(link, options));

export const authenticate = (job) => typeOf(job).authenticate(job.data, job.options);
