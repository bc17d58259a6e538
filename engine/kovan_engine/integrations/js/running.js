// The contexts of a node that works on items, and of the sub-nodes that it is given: models, memories, tools.
import { ChunkQueue } from './chunks.js';
import { NodeContext, lacking } from './context.js';
import { Templates } from './expressions.js';
import { coreRule, n8n, replaceInCore } from './installed.js';
import { describeError } from './job.js';

const TOOL = 'ai_tool';

export class RunningContext extends NodeContext {
  executeAgent = lacking('executeAgent', 'it has no agents apart from workflows');
  getExecutionDataById = lacking('getExecutionDataById', 'a node sees only its own execution');

  /** `inputData` has lists of inputs, by the kind of connection. */
  constructor(job, member, inputData) {
    super(job, member);
    this.inputData = inputData;
    // Nodes pass this one around without its object.
    this.getNodeParameter = (name, index, fallback, options) => this.parameter(name, index, fallback, options);
  }

  inputItems() {
    return this.inputData.main?.[0] ?? [];
  }

  getInputData(index = 0, kind = 'main') {
    return this.inputData[kind]?.[index] ?? [];
  }

  getInputSourceData(index = 0) {
    return this.job.execution.sources[index];
  }

  getExecuteData() {
    const { node, inputData: data, job } = this;
    return { node, data, source: { main: job.execution.sources }, metadata: job.metadata };
  }

  continueOnFail() {
    const { onError, continueOnFail = false } = this.node;
    return onError ? onError !== 'stopWorkflow' : continueOnFail;
  }

  isToolExecution() {
    return this.job.execution.isToolCall;
  }

  getContext(scope) {
    return (this.job.contexts[scope === 'flow' ? 'flow' : `node:${this.node.name}`] ??= {});
  }

  get customData() {
    const set = (key, value) => void (this.job.customData[key] = String(value));
    return { set, setAll: (all) => Object.entries(all).forEach((entry) => set(...entry)) };
  }

  getWorkflowDataProxy(index) {
    const resumeUrl = () => this.evaluateExpression('{{ $execution.resumeUrl }}', index);
    const own = {
      $workflow: this.getWorkflow(),
      $execution: {
        id: this.getExecutionId(),
        mode: this.getMode() === 'manual' ? 'test' : 'production',
        customData: this.customData,
        get resumeUrl() {
          return resumeUrl();
        },
      },
    };
    const evaluated = (name) => (/^\$\w+$/.test(String(name)) ? this.evaluateExpression(`{{ ${name} }}`, index) : undefined);
    return new Proxy(own, { get: (_, name) => own[name] ?? evaluated(name) });
  }

  getExecutionCancelSignal() {
    return this.link.signal;
  }

  onExecutionCancellation(handler) {
    this.link.signal.addEventListener('abort', handler, { once: true });
  }

  onExecutionFinish(handler) {
    this.job.closers.push(handler);
  }

  setMetadata(metadata) {
    Object.assign(this.job.metadata, metadata);
  }

  addExecutionHints(...hints) {
    this.job.hints.push(...hints.map(({ message }) => String(message)));
  }

  getSignedResumeUrl(query = {}) {
    // Buttons that carry such a reference, in place of a link, would lead nowhere.
    const refuse = lacking('buildHitlCallbackReference', 'it takes approvals through links only, and not inside a chat');
    replaceInCore('utils/hitl-callback-reference', 'buildHitlCallbackReference', refuse);
    return this.link.callSync('signedLink', [query]);
  }

  async putExecutionToWait(until) {
    this.job.waitTill = until.getTime();
  }

  /** A queue's trigger hears of it when the execution ends. */
  async sendResponse() {
    if (this.getMode() === 'webhook') lacking('sendResponse', 'only its own Respond to Webhook node answers a caller')();
  }

  // There is no editor to tell.
  sendMessageToUI() {}
  logNodeOutput() {}
  logAiEvent() {}
  getParentCallbackManager() {}

  isConsoleOutputRedacted() {
    return true;
  }

  isStreaming() {
    return Boolean(this.job.execution.isStreaming);
  }

  async sendChunk(kind, itemIndex, content) {
    if (this.isStreaming()) (this.job.chunks ??= new ChunkQueue(this.job)).add(kind, itemIndex, content);
  }

  // What the engine runs for a node

  async executeWorkflow({ id, code }, items = []) {
    const { executionId, outputs } = await this.ask('workflow.run', [code ?? String(id), items]);
    return { executionId, data: outputs };
  }

  getRunnerStatus() {
    return { available: true };
  }

  async startJob(language, settings) {
    try {
      return { ok: true, result: await this.link.call('code.run', [this.node.name, language, settings]) };
    } catch (error) {
      return { ok: false, error };
    }
  }

  async ask(call, values) {
    try {
      return await this.link.call(call, values);
    } catch ({ message, description }) {
      throw new (n8n().NodeOperationError)(this.node, message, { description });
    }
  }

  // Sub-nodes

  async getInputConnectionData(kind, index) {
    const fail = (message) => {
      throw new (n8n().NodeOperationError)(this.node, message);
    };
    const inputs = this.member.inputs.filter(({ type }) => type === kind);
    if (!inputs.length) fail(`Node does not have input of type ${kind}`);
    const connected = this.member.attached[kind] ?? [];
    inputs.forEach(({ required, displayName = kind }, position) => {
      if (required && !connected[position]?.length) fail(`A ${displayName} sub-node must be connected and enabled`);
    });
    const most = inputs.reduce((sum, { maxConnections = 0 }) => sum + maxConnections, 0);
    // Agents count on n8n's order, in which the last connection comes first.
    const names = [...new Set(connected.flat())].reverse();
    if (most && names.length > most) fail(`Only ${most} ${kind} sub-nodes are/is allowed to be connected`);
    const supplied = [];
    for (const name of names) supplied.push(await supply(this, this.job.members[name], kind, index));
    return most === 1 ? supplied[0] : supplied;
  }
}

/** The record of one sub-node's runs. */
class SubRuns {
  constructor(job, member, parent) {
    Object.assign(this, { job, member, parent });
    member.started ??= [];
  }

  get nextIndex() {
    return this.member.started.length;
  }

  begin(kind, input) {
    const run = { node: this.member.node.name, parent: this.parent, kind, startTime: Date.now(), input: snapshot(input) };
    this.job.subRuns.push(run);
    return this.member.started.push(run) - 1;
  }

  end(index, output, metadata) {
    const run = this.member.started[index];
    if (!run) return;
    const outcome = output instanceof Error ? { error: describeError(output) } : { outputs: snapshot(output) };
    Object.assign(run, outcome, { executionTime: Date.now() - run.startTime, metadata });
  }
}

/** Libraries go on changing the objects that a sub-node has logged. */
const snapshot = (ports) => JSON.parse(JSON.stringify(Array.isArray(ports) ? ports : []));

class SupplyContext extends RunningContext {
  constructor(parent, member, kind, inputData) {
    super(parent.job, member, { ...inputData });
    this.parent = parent;
    this.parentNode = parent.node;
    this.connectionType = kind;
    this.runs = new SubRuns(parent.job, member, parent.node.name);
  }

  getInputData(index = 0, kind = this.connectionType) {
    return super.getInputData(index, kind);
  }

  isToolExecution() {
    return this.connectionType === TOOL;
  }

  isStreaming() {
    return false;
  }

  getNextRunIndex() {
    return this.runs.nextIndex;
  }

  cloneWith({ inputData }) {
    const context = new SupplyContext(this.parent, this.member, this.connectionType, {});
    context.addInputData(TOOL, inputData);
    return context;
  }

  addInputData(kind, input) {
    this.inputData[kind] = input;
    if (kind === TOOL) this.templates = new Templates(this.link, this.member, input[0]?.[0]?.json ?? {});
    return { index: this.runs.begin(kind, input) };
  }

  addOutputData(kind, index, output, metadata) {
    this.runs.end(index, output, metadata);
  }
}

async function supply(parent, member, kind, index) {
  if (member.toolDescription != null) return nodeAsTool(parent, member, index);
  const context = new SupplyContext(parent, member, kind, parent.inputData);
  try {
    const { response, closeFunction } = await context.type.supplyData.call(context, index);
    if (closeFunction) parent.job.closers.push(closeFunction);
    // An agent that hands a call back to the engine names the node by this.
    const tools = kind === TOOL ? (response?.tools ?? [response]) : [];
    for (const tool of tools) if (tool?.invoke) tool.metadata = { ...tool.metadata, sourceNodeName: member.node.name };
    return response;
  } catch (error) {
    if (error?.functionality === 'configuration-node') throw error;
    context.runs.end(context.runs.begin(kind, []), error instanceof Error ? error : new Error(error?.message));
    const facts = { itemIndex: index, functionality: 'configuration-node', description: error?.message };
    throw new (n8n().NodeOperationError)(member.node, `Error in sub-node ${member.node.name}`, facts);
  }
}

/** An ordinary node as a tool. The engine runs it, in the process of its own package. */
function nodeAsTool(parent, member, itemIndex) {
  const { node } = member;
  const templates = new Templates(parent.link, member);
  const described = { ...node, parameters: { ...node.parameters, descriptionType: 'manual', toolDescription: '=' } };
  const { response: tool } = coreRule('createNodeAsTool')({
    node: described,
    nodeType: { description: { name: node.type } },
    context: { getNodeParameter: () => templates.fill(member.toolDescription, itemIndex) },
    itemIndex,
    async handleToolInvocation(input) {
      try {
        return JSON.stringify(await parent.link.call('tool.run', [parent.node.name, node.name, input]));
      } catch ({ message, description }) {
        const details = description && !message.includes(description) ? `\n\nDetails: ${description}` : '';
        throw new (n8n().NodeOperationError)(node, message + details);
      }
    },
  });
  return tool;
}
