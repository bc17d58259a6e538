// A chat memory, whose messages have the shape that LangChain gives them in JSON.
const sessions = new Map();

exports.Diary = class {
  description = { name: 'diary', version: 1, inputs: [], outputs: ['ai_memory'], properties: [] };

  async supplyData(item) {
    const key = this.evaluateExpression('{{ $json.sessionId }}', item);
    if (!sessions.has(key)) sessions.set(key, []);
    const messages = sessions.get(key);
    const adding = (kind) => async (content) => messages.push({ id: ['messages', kind], kwargs: { content } });
    const chatHistory = { getMessages: async () => messages, addUserMessage: adding('HumanMessage'), addAIMessage: adding('AIMessage') };
    return { response: { chatHistory } };
  }
};
