// A sub-node that supplies several tools, as an MCP client does.
exports.Kit = class {
  description = { name: 'kit', version: 1, inputs: [], outputs: ['ai_tool'], properties: [{ name: 'note', default: '' }] };

  async supplyData(item) {
    const schema = { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] };
    const tools = [
      { name: 'shout', description: 'Capitals', schema, invoke: async ({ text }) => text.toUpperCase() },
      { name: 'note', description: 'Its parameter', invoke: async () => ({ note: this.getNodeParameter('note', item) }) },
    ];
    return { response: { tools } };
  }
};
