// What kovan's own nodes do with the memory and the tools that are attached to them. See `integrations/sub_nodes.py`.
import { jsonSchemaOf } from './installed.js';
import { Job } from './job.js';
import { RunningContext } from './running.js';

const USES = {
  async readHistory(context) {
    const messages = await (await historyOf(context)).getMessages();
    return messages.filter((message) => !message.additional_kwargs?.hideFromUI);
  },

  async addToHistory(context, { isFromUser, text }) {
    const history = await historyOf(context);
    await (isFromUser ? history.addUserMessage(text) : history.addAIMessage(text));
  },

  async listTools(context) {
    return (await toolsOf(context)).map(({ name, description, schema }) => {
      const inputSchema = schema?.safeParse ? jsonSchemaOf(schema) : schema;
      return { name, description, inputSchema: { ...inputSchema, type: 'object' } };
    });
  },

  async callTool(context, { tool, input }) {
    const found = (await toolsOf(context)).find(({ name }) => name === tool);
    return found ? { result: (await found.invoke(input)) ?? null } : null;
  },
};

export function useSubNodes({ name, use, details, ...given }, link) {
  const job = new Job(given, link);
  return job.outcomeOf(async () => {
    const value = await USES[use](new RunningContext(job, job.members[name], { main: [link.items] }), details);
    return { outputs: [[{ json: value ?? null }]] };
  });
}

const historyOf = async (context) => (await context.getInputConnectionData('ai_memory', 0)).chatHistory;

/** A sub-node may supply a kit of several, as an MCP client does. */
async function toolsOf(context) {
  const tools = (await context.getInputConnectionData('ai_tool', 0)).flatMap((supplied) => supplied.tools ?? [supplied]);
  const repeated = tools.find(({ name }, position) => tools.findIndex((other) => other.name === name) < position);
  if (repeated) throw new Error(`Two tools have the name '${repeated.name}'. Rename one of their nodes.`);
  return tools;
}
