// An agent as n8n's are built. Version 1 calls its tools itself, and version 3 hands the calls back to the engine.
exports.Agent = class {
  description = {
    name: 'agent',
    version: [1, 3],
    inputs: ['main', { type: 'ai_languageModel', displayName: 'Model', required: true, maxConnections: 1 }, 'ai_tool'],
    outputs: ['main'],
    properties: [{ name: 'text', default: '' }],
  };

  async execute({ actionResponses, metadata }) {
    const model = await this.getInputConnectionData('ai_languageModel', 0);
    const tools = await this.getInputConnectionData('ai_tool', 0);
    const results = actionResponses.map(({ data }) => JSON.stringify(data.data.ai_tool[0].map(({ json }) => json)));
    const messages = [...(metadata.messages ?? [this.getNodeParameter('text', 0)]), ...results];
    for (;;) {
      const { text, calls = [] } = await model.invoke(messages, tools.map(({ name, description }) => ({ name, description })));
      if (!calls.length) return [[{ json: { output: text }, pairedItem: { item: 0 } }]];
      if (this.getNode().typeVersion === 3) {
        const actions = calls.map(({ tool, input }, id) => ({ nodeName: tool, input, id, metadata: { itemIndex: 0 } }));
        return { actions, metadata: { messages } };
      }
      for (const { tool, input } of calls) messages.push(await tools.find(({ name }) => name === tool).invoke(input));
    }
  }
};
