// Credential types: their default values, and how they sign a request.
import { evaluateOwn, isTemplate, mapTemplates } from './expressions.js';
import { instantiate, n8n } from './installed.js';

// A type fixes these by hiding them, and then no stored value counts.
const FIXED_WHEN_HIDDEN = `useDynamicClientRegistration authUrl accessTokenUrl grantType authentication usePkce
  requestTokenUrl signatureMethod`.split(/\s+/);
// No type declares these.
const UNDECLARED = ['oauthTokenData', 'allowedHttpRequestDomains', 'allowedDomains'];
const MOST_REMEMBERED = 256;

const types = new Map();
const filled = new Map();

/** `places` has the type's own and its ancestors', by name. */
export function credentialType(name, places) {
  if (!types.has(name)) types.set(name, new CredentialType(name, places));
  return types.get(name);
}

class CredentialType {
  constructor(name, places) {
    this.name = name;
    this.definition = instantiate(places[name]);
    const parents = (this.definition.extends ?? []).map((parent) => credentialType(parent, places));
    this.lineage = [name, ...parents.flatMap((parent) => parent.lineage)];
    // Merging keeps one field of each name, and a type may declare a name twice, under different conditions.
    this.properties = parents.length ? [] : this.definition.properties;
    for (const { properties } of parents.length ? [...parents, this.definition] : []) {
      n8n().NodeHelpers.mergeNodeProperties(this.properties, properties);
    }
    this.sessionField = this.definition.preAuthentication && this.definition.properties.find(isSessionToken)?.name;
  }

  /** `fillStored` evaluates the expressions that the credential's owner wrote. */
  withDefaults(stored, fillStored = (template) => template) {
    const own = mapTemplates(stored, (template) => (template.includes('$self') ? template : fillStored(template)));
    const key = JSON.stringify([this.name, own]);
    if (!filled.has(key)) {
      if (filled.size >= MOST_REMEMBERED) filled.clear();
      filled.set(key, this.#withDefaults(stored, own));
    }
    return structuredClone(filled.get(key));
  }

  #withDefaults(stored, own) {
    const isFixed = (name) =>
      FIXED_WHEN_HIDDEN.includes(name) && this.properties.some((each) => each.name === name && each.type === 'hidden');
    const given = Object.fromEntries(Object.entries(own).filter(([name]) => !isFixed(name)));
    const data = n8n().NodeHelpers.getNodeParameters(this.properties, given, true, false, null, null);
    for (const [name, value] of Object.entries(data)) {
      const wasEvaluated = name in given && isTemplate(stored[name]) && stored[name] !== value;
      if (!wasEvaluated) data[name] = evaluateOwn(value, {}, data);
    }
    // A server that registers clients by itself has chosen these.
    const kept = data.useDynamicClientRegistration ? Object.keys(own) : UNDECLARED;
    for (const name of kept) if (name in own) data[name] = own[name];
    return data;
  }

  /** Adds the credential to a request's options, which it may change or replace. */
  async authenticate(data, options) {
    const { authenticate } = this.definition;
    if (typeof authenticate === 'function') return this.definition.authenticate(data, options);
    const text = (value) => (isTemplate(value) ? String(evaluateOwn(value, { $credentials: data }) || '') : value);
    for (const [part, fields] of Object.entries(authenticate?.type === 'generic' ? authenticate.properties : {})) {
      for (const [name, value] of Object.entries(fields)) (options[part] ||= {})[text(name)] = text(value);
    }
    return options;
  }

  /** What a log-in gives, such as a session's token. */
  async logIn(data, httpRequest) {
    return (await this.definition.preAuthentication?.call({ helpers: { httpRequest } }, data)) ?? {};
  }
}

const isSessionToken = ({ type, typeOptions }) => type === 'hidden' && typeOptions?.expirable;
