// An agent that needs no model: it says the message back word by word. After the first word it calls `url`, if given.
exports.Talker = class {
  description = {
    name: 'talker',
    version: 1,
    inputs: ['main', { type: 'ai_memory', maxConnections: 1 }],
    outputs: ['main'],
    properties: [{ name: 'text', default: '={{ $json.chatInput }}' }, { name: 'url', default: '' }, { name: 'key', default: '' }],
  };

  async execute() {
    const [text, url, key] = ['text', 'url', 'key'].map((name) => this.getNodeParameter(name, 0));
    const output = `You said: ${text}`;
    this.sendChunk('begin', 0);
    for (const [position, word] of output.split(/(?= )/).entries()) {
      this.sendChunk('item', 0, word);
      if (url && !position) await this.helpers.httpRequest({ url, headers: { Authorization: `Key ${key}` } });
    }
    this.sendChunk('end', 0);
    const memory = await this.getInputConnectionData('ai_memory', 0);
    await memory?.chatHistory.addUserMessage(text);
    await memory?.chatHistory.addAIMessage(output);
    return [[{ json: { output, streamed: this.isStreaming() } }]];
  }
};
