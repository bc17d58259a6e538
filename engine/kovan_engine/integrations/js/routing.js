// Declarative nodes, whose descriptions say which requests to make. n8n's router reads them, on our contexts.
import { oneNodeWorkflow, templatesIn } from './expressions.js';
import { coreRule, n8n } from './installed.js';
import { RunningContext } from './running.js';

/** What the router, and a node's `preSend` and `postReceive`, see: one item. */
class ItemContext extends RunningContext {
  constructor(whole, index) {
    super(whole.job, whole.member, whole.inputData);
    this.templates = whole.templates;
    this.index = index;
    this.getNodeParameter = (name, fallback, options) => this.parameter(name, index, fallback, options);
    const { assertBinaryData, getBinaryDataBuffer } = this.helpers;
    this.helpers.assertBinaryData = (field) => assertBinaryData(index, field);
    this.helpers.getBinaryDataBuffer = (field) => getBinaryDataBuffer(index, field);
  }

  getItemIndex() {
    return this.index;
  }

  getInputData(input = 0, kind = 'main') {
    return super.getInputData(input, kind)[this.index];
  }

  getCredentials(name) {
    return super.getCredentials(name, this.index);
  }

  evaluateExpression(expression, index = this.index) {
    return super.evaluateExpression(expression, index);
  }

  getWorkflowDataProxy() {
    return super.getWorkflowDataProxy(this.index);
  }
}

const OUR_CONTEXTS = {
  './node-execution-context': {
    ExecuteSingleContext: function (workflow, node, whole, mode, data, run, input, inputs, index) {
      return new ItemContext(whole, index);
    },
  },
  './node-execution-context/utils/get-additional-keys': {
    getAdditionalKeys: (whole) => ({ $execution: whole.getWorkflowDataProxy(0).$execution }),
  },
};

export function route(context) {
  const { node, type, job, templates } = context;
  const workflow = oneNodeWorkflow(node, type, context.getTimezone());
  const { expression } = workflow;
  const [authors, evaluate] = [templatesIn(node.parameters), expression.resolveSimpleParameterValue.bind(expression)];
  expression.resolveSimpleParameterValue = (value, siblings, data, run, index, ...rest) =>
    authors.has(value) ? templates.valueOf(value, index) : evaluate(value, siblings, data, run, index, ...rest);
  Object.assign(context, {
    workflow,
    nodeType: type,
    additionalData: context, // the router passes it on unread
    mode: context.getMode(),
    runIndex: job.execution.runIndex,
    connectionInputData: context.inputItems(),
    runExecutionData: n8n().createEmptyRunExecutionData(),
    executeData: context.getExecuteData(),
  });
  return new (coreRule('RoutingNode', OUR_CONTEXTS))(context, type).runNode();
}
