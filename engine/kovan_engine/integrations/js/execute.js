// Runs one node on its items.
import { n8n } from './installed.js';
import { Job, describeError } from './job.js';
import { route } from './routing.js';
import { RunningContext } from './running.js';

/** `steps` are the results of the tool calls that an agent handed back the last time. */
export function executeNode({ name, laterInputs, steps, isToolCall, ...given }, link) {
  const job = new Job(given, link);
  return job.outcomeOf(async () => {
    const context = new RunningContext(job, job.members[name], { main: [link.items, ...laterInputs] });
    job.execution.isToolCall = isToolCall;
    if (isToolCall) job.execution.isStreaming = false; // its answer is for the agent that called it
    const result = await resultOf(context, steps ?? { actionResponses: [], metadata: {} });
    if (result?.actions) return { request: result };
    return { outputs: sendableOutputs(result) };
  });
}

function resultOf(context, steps) {
  const { type, node } = context;
  const custom = type.customOperations?.[node.parameters.resource]?.[node.parameters.operation];
  if (custom) return custom.call(context);
  if (!type.execute) {
    if (type.supplyData) throw new Error(`${node.type} can only be a sub-node. Connect it to an agent or a chain.`);
    return route(context);
  }
  // Nodes of the newer style take the context as an argument.
  return type instanceof n8n().Node ? type.execute(context, steps) : type.execute.call(context, steps);
}

export const sendableOutputs = (outputs) => outputs?.map((items) => (items ?? []).map(sendableItem));

/** Of an item's error, only the plain facts go on: the rest may hold the request, with its credential. */
function sendableItem(item) {
  const error = item.json?.$error !== undefined && item.json.$json !== undefined ? item.json.$error : item.error;
  if (error === undefined) return item.json === undefined ? { ...item, json: null } : item;
  return { ...item, json: {}, error: typeof error === 'object' ? describeError(error) : error };
}
