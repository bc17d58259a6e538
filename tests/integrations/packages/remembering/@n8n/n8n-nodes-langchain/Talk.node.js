// Uses a memory as agents and Chat Memory Manager do. It gives what it read before its change.
exports.Talk = class {
  description = { name: 'talk', version: 1, inputs: ['main', { type: 'ai_memory', maxConnections: 1 }], outputs: ['main'], properties: [] };

  async execute() {
    const { say, dropLast, meanwhile } = this.getInputData()[0].json.body;
    const memory = await this.getInputConnectionData('ai_memory', 0);
    const read = say ? (await memory.loadMemoryVariables({})).chat_history : await memory.chatHistory.getMessages();
    if (meanwhile) await this.helpers.httpRequest({ method: 'POST', ...meanwhile });
    if (say) await memory.saveContext({ input: say }, { output: `${say}!` });
    if (dropLast) {
      await memory.chatHistory.clear();
      for (const message of read.slice(0, -dropLast)) await memory.chatHistory.addMessage(message);
    }
    return [[{ json: { read: read.map(({ content }) => content) } }]];
  }
};
