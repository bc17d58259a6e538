// A stand-in for n8n's library: the least that kovan's host and our test packages call.
class ExecutionBaseError extends Error {}

class NodeOperationError extends ExecutionBaseError {
  name = this.constructor.name;

  constructor(node, cause, { description, itemIndex, functionality } = {}) {
    super(cause.message ?? cause);
    Object.assign(this, { description, functionality, context: { itemIndex } });
  }
}

class NodeApiError extends NodeOperationError {
  constructor(node, cause, facts) {
    super(node, cause, facts);
    this.httpCode = cause.response?.status;
  }
}

class ExpressionError extends NodeOperationError {
  constructor(message, facts) {
    super(null, message, facts);
  }
}

function evaluate(value, names) {
  if (Array.isArray(value)) return value.map((inner) => evaluate(inner, names));
  if (typeof value === 'object' && value) {
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, evaluate(inner, names)]));
  }
  const run = (_, code) => new Function(...Object.keys(names), `return ${code}`)(...Object.values(names));
  return typeof value === 'string' && value[0] === '=' ? value.slice(1).replace(/{{(.*?)}}/g, run) : value;
}

class Workflow {
  expression = { getParameterValue: (value, ...rest) => evaluate(value, { ...rest[6], $self: rest[9] }) };
}

const isShown = (values, { displayOptions }) =>
  Object.entries(displayOptions?.show ?? {}).every(([name, wanted]) => wanted.includes(values[name]));

function getNodeParameters(properties, given) {
  const values = {};
  for (const property of properties) {
    if (isShown(values, property)) values[property.name] = given[property.name] ?? property.default;
  }
  return values;
}

function getNodeParametersIssues(properties, { parameters }) {
  const empty = properties.filter((each) => each.required && parameters[each.name] === '');
  return { parameters: Object.fromEntries(empty.map(({ name }) => [name, true])) };
}

const NodeHelpers = {
  getNodeParameters,
  getNodeParametersIssues,
  displayParameter: isShown,
  getVersionedNodeType: (type, version) => type.nodeVersions?.[version] ?? type,
  getNodeInputs: (workflow, node, { inputs }) => inputs,
  getNodeOutputs: (workflow, node, { outputs = ['main'] }) => outputs,
  getToolDescriptionForNode: (node) => node.parameters.toolDescription,
  mergeNodeProperties: (merged, more) => merged.push(...more),
};

module.exports = {
  ExecutionBaseError,
  ExpressionError,
  Node: class {},
  NodeApiError,
  NodeHelpers,
  NodeOperationError,
  UserError: Error,
  Workflow,
};
