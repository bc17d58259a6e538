// A node's type, and what its description says about the node.
import { oneNodeWorkflow } from './expressions.js';
import { instantiate, n8n } from './installed.js';
import { withStoredMemory } from './memories.js';
import { shareModelConnections } from './model-connections.js';

const classes = new Map();
const types = new Map();

/** `member` has the `node`, its type's `place`, and whether it is an ordinary node that serves `asTool`. */
export function typeOf({ node, place, asTool }) {
  if (!place.file) return { description: { properties: [] } }; // one of kovan's own nodes, which has sub-nodes
  const key = `${node.type} ${node.typeVersion}`;
  if (!types.has(key)) {
    const file = `${place.package}/${place.file}`;
    if (!classes.has(file)) classes.set(file, instantiate(place));
    shareModelConnections();
    const type = withStoredMemory(node, n8n().NodeHelpers.getVersionedNodeType(classes.get(file), node.typeVersion));
    types.set(key, asTool ? Object.create(type, { description: { value: toolDescription(type.description) } }) : type);
  }
  return types.get(key);
}

/** As a tool, a node has two more parameters, which say how it is described to the model. */
function toolDescription(description) {
  const has = (...names) => description.properties.some(({ name }) => names.includes(name));
  const text = { displayName: 'Description', name: 'toolDescription', type: 'string', default: description.description };
  const choice = { displayName: 'Tool Description', name: 'descriptionType', type: 'string', default: 'auto' };
  const whenManual = { displayOptions: { show: { descriptionType: ['manual'] } } };
  const added = has('resource', 'operation') ? [choice, { ...text, ...whenManual }] : [text];
  return {
    ...description,
    name: `${description.name}Tool`,
    displayName: `${description.displayName} Tool`,
    inputs: [],
    outputs: ['ai_tool'],
    properties: [...(has('toolDescription') ? [] : added), ...description.properties],
  };
}

const ports = (declared) => declared.map((port) => (typeof port === 'string' ? { type: port } : port));

/** An export leaves out default values, and keeps those of fields that are no longer shown. */
export function prepareNode({ member }) {
  const { NodeHelpers } = n8n();
  const type = typeOf(member);
  const { description } = type;
  // Any error output is the engine's to add.
  const node = { ...member.node, onError: undefined };
  node.parameters = NodeHelpers.getNodeParameters(description.properties, node.parameters, true, false, node, description) ?? {};
  // n8n gives every declarative node these options, which no description lists.
  const { requestOptions } = member.node.parameters;
  if (requestOptions && !type.execute) node.parameters.requestOptions ??= requestOptions;
  const isComputed = typeof description.inputs === 'string' || typeof description.outputs === 'string';
  const workflow = isComputed ? oneNodeWorkflow(node, type) : undefined;
  const outputs = ports(NodeHelpers.getNodeOutputs(workflow, node, description));
  const isPlainTool = !type.supplyData && outputs.some((port) => port.type === 'ai_tool');
  const issues = NodeHelpers.getNodeParametersIssues(description.properties, node, description);
  return {
    parameters: node.parameters,
    inputs: ports(NodeHelpers.getNodeInputs(workflow, node, description)),
    outputs,
    missing: Object.keys(issues?.parameters ?? {}),
    toolDescription: isPlainTool ? NodeHelpers.getToolDescriptionForNode(node, type) : undefined,
  };
}
