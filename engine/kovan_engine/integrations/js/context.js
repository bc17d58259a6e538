// What a node's code sees as `this`. Every kind of context starts from this one.
import { lookup } from 'node:dns';

import { requestHelpers } from './authentication.js';
import { credentialType } from './credentials.js';
import { Templates } from './expressions.js';
import { fileHelpers } from './files.js';
import { coreRule, libraryOfN8n, n8n } from './installed.js';
import { typeOf } from './node-types.js';

const NO_HOST_FILES = 'a confined node has none of the files of its host';
const LACKING_HELPERS = {
  [NO_HOST_FILES]: 'createReadStream writeContentToFile getStoragePath getBinaryPath resolvePath isFilePathBlocked',
  'kovan opens no SSH tunnels': 'getSSHClient updateLastUsed',
  'only kovan’s own nodes reach its store': `getDataTableProxy getDataTableAggregateProxy checkProcessedAndRecord
    checkProcessedItemsAndRecord removeProcessed clearAllProcessedItems getProcessedDataCount`,
};
const ITEM_HELPERS = ['returnJsonArray', 'constructExecutionMetaData', 'copyInputItems', 'normalizeItems'];
const PLAIN_PATH = /^[^.[]*$/;

export const lacking = (name, why) => () => {
  throw new Error(`This node calls ${name}, which kovan does not have: ${why}.`);
};

const sharedHelpers = {
  ...Object.fromEntries(ITEM_HELPERS.map((name) => [name, (...given) => coreRule(name)(...given)])),
  createDeferredPromise() {
    const deferred = {};
    deferred.promise = new Promise((resolve, reject) => Object.assign(deferred, { resolve, reject }));
    return deferred;
  },
  // The runner checks every connection, so there is nothing left to filter here.
  getSecureEgressFilter: () => ({
    validateUrl: async () => ({ ok: true }),
    validateConnectionHost: () => ({ ok: true }),
    createSecureLookup: () => lookup,
    validateRedirectSync() {},
  }),
};
for (const [why, names] of Object.entries(LACKING_HELPERS)) {
  for (const name of names.split(/\s+/)) sharedHelpers[name] = lacking(`helpers.${name}`, why);
}

// A node's log lines may quote its credential, and nobody but its author could act on them.
const logger = { debug() {}, verbose() {}, info() {}, warn() {}, error() {} };

export class NodeContext {
  logger = logger;
  nodeHelpers = { copyBinaryFile: lacking('copyBinaryFile', NO_HOST_FILES) };

  /** `job` is a `Job`, and `member` one of its nodes. */
  constructor(job, member) {
    this.job = job;
    this.link = job.link;
    this.member = member;
    this.node = member.node;
    this.type = typeOf(member);
    this.templates = new Templates(job.link, member);
    this.helpers = { ...sharedHelpers, ...requestHelpers(this), ...fileHelpers(this) };
  }

  inputItems() {
    return [];
  }

  // The node and its workflow

  getNode() {
    return JSON.parse((this.member.text ??= JSON.stringify(this.node)));
  }

  getWorkflow() {
    const { id, name, active } = this.job.workflow;
    return { id, name, active };
  }

  getWorkflowSettings() {
    return structuredClone(this.job.workflow.settings);
  }

  getWorkflowStaticData(scope) {
    return (this.job.staticData[scope === 'global' ? 'global' : `node:${this.node.name}`] ??= {});
  }

  getNodeInputs() {
    return this.member.inputs;
  }

  getNodeOutputs() {
    return this.member.outputs;
  }

  isNodeFeatureEnabled(name) {
    return n8n().NodeHelpers.getNodeFeatures(this.type.description.features, this.node.typeVersion)[name] ?? false;
  }

  getParentNodes(name, { connectionType = 'main', depth = -1, includeNodeParameters } = {}) {
    const { connections } = this.job.graph;
    const names = n8n().getParentNodes(n8n().mapConnectionsByDestination(connections), name, connectionType, depth);
    return this.#summaries(names, includeNodeParameters);
  }

  getChildNodes(name, { includeNodeParameters } = {}) {
    return this.#summaries(n8n().getChildNodes(this.job.graph.connections, name), includeNodeParameters);
  }

  #summaries(names, withParameters) {
    return names.flatMap((name) => {
      const { type, typeVersion, disabled = false, parameters } = this.job.graph.nodes[name] ?? {};
      return type ? [{ name, type, typeVersion, disabled, ...(withParameters && { parameters }) }] : [];
    });
  }

  getChatTrigger() {
    return Object.values(this.job.graph.nodes).find(({ type }) => type.endsWith('langchain.chatTrigger')) ?? null;
  }

  // The execution and the server

  getMode() {
    return this.job.execution.mode;
  }

  getExecutionId() {
    return this.job.execution.id;
  }

  getExecutionContext() {}

  getTimezone() {
    return this.job.workflow.timezone;
  }

  getInstanceId() {
    return this.job.execution.instanceId;
  }

  getInstanceBaseUrl() {
    return this.job.execution.baseUrl;
  }

  getRestApiUrl() {
    return `${this.job.execution.baseUrl}rest`;
  }

  // Parameters

  getNodeParameter(name, fallback, options) {
    return this.parameter(name, 0, fallback, options);
  }

  parameter(name, index, fallback, options = {}) {
    const { node, type } = this;
    const found = PLAIN_PATH.test(name) ? node.parameters[name] : libraryOfN8n('lodash/get')(node.parameters, name);
    const raw = found === undefined ? fallback : found;
    if (raw === undefined) throw new (n8n().UserError)(`Could not get parameter "${name}"`);
    if (options.rawExpressions) return raw;
    let value = this.templates.fill(raw, index ?? 0);
    if (options.extractValue) value = coreRule('extractValue')(value, name, node, type, index);
    if (options.ensureType) {
      value = coreRule('ensureType')(options.ensureType, value, name, { itemIndex: index, nodeCause: node.name });
    }
    if (options.skipValidation) return value;
    return coreRule('validateValueAgainstSchema')(node, type, value, name, this.job.execution.runIndex, index);
  }

  evaluateExpression(expression, index = 0) {
    return this.templates.valueOf(`=${expression}`, index);
  }

  // Credentials

  /** The engine sends only those that are attached to the node. */
  #attached(name) {
    const fail = (message, description) => {
      throw new (n8n().NodeOperationError)(this.node, message, { description });
    };
    const attached = this.member.credentials[name] ?? fail(`Node does not have any credentials set for "${name}"`);
    const { description } = this.type;
    const uses = description.credentials?.filter((each) => each.name === name) ?? [];
    const isShown = (use) => n8n().NodeHelpers.displayParameter(this.node.parameters, use, this.node, description);
    if (uses.length && !uses.some(isShown)) fail('Credentials not found');
    return attached.problem ? fail(attached.problem) : attached;
  }

  credentialType(name) {
    return credentialType(name, this.#attached(name).places);
  }

  async getCredentials(name, index = 0) {
    const fill = (template) => this.templates.valueOf(template, index);
    const { data, renewed } = this.#attached(name);
    return { ...this.credentialType(name).withDefaults(data, fill), ...renewed };
  }

  getCredentialsProperties(name) {
    return this.credentialType(name).properties;
  }

  /** The fields that the engine keeps fresh for a credential. It is asked once, and again if a server `refused` them. */
  async renew(call, name, refused, ...more) {
    const attached = this.#attached(name);
    if (refused !== null || !attached.renewal) {
      attached.renewal = this.link.call(call, [this.node.name, name, refused, ...more]);
    }
    return (attached.renewed = await attached.renewal.catch((failure) => {
      attached.renewal = undefined;
      throw new (n8n().NodeOperationError)(this.node, failure.message, { description: failure.description });
    }));
  }

  async prepareOutputData(items) {
    return [items];
  }
}
