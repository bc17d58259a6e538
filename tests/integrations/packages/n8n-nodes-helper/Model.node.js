// A language model behind a test's own server.
exports.Model = class {
  description = { name: 'model', version: 1, inputs: [], outputs: ['ai_languageModel'], properties: [{ name: 'url', default: '' }] };

  async supplyData(item) {
    const url = this.getNodeParameter('url', item);
    const options = this.getNode().credentials?.modelApi && (await this.getCredentials('modelApi'));
    const invoke = async (messages, tools) => {
      const { index } = this.addInputData('ai_languageModel', [[{ json: { messages, options } }]]);
      const response = await this.helpers.httpRequest({ method: 'POST', url, body: { messages, tools } });
      const tokenUsage = { promptTokens: messages.length, completionTokens: 1, totalTokens: messages.length + 1 };
      this.addOutputData('ai_languageModel', index, [[{ json: { response, tokenUsage } }]]);
      return response;
    };
    return { response: { invoke } };
  }
};
