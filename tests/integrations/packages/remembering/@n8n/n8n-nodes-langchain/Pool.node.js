// Asks for a pool of connections as a model does, and gives its number.
const pools = require('@n8n/ai-utilities/dist/cjs/utils/http-proxy-agent.js');

exports.Pool = class {
  description = { name: 'pool', version: 1, inputs: ['main'], outputs: ['main'], properties: [] };

  async execute() {
    const { timeout } = this.getInputData()[0].json.body;
    return [[{ json: pools.getProxyAgent('http://localhost', { headersTimeout: timeout }, this.helpers.getSecureEgressFilter()) }]];
  }
};
