// A vendor's node of the usual kind: a request for each item.
exports.Orders = class {
  description = {
    name: 'orders',
    description: 'Looks up an order',
    version: 1,
    usableAsTool: true,
    inputs: ['main'],
    outputs: ['main'],
    credentials: [{ name: 'shopApi' }, { name: 'shopSession' }],
    properties: [
      { name: 'credentialType', default: 'shopApi' },
      { name: 'order', default: '', required: true },
      { name: 'detail', default: 'short' },
    ],
  };

  async execute() {
    const found = [];
    for (const item of this.getInputData().keys()) {
      const type = this.getNodeParameter('credentialType', item);
      const order = this.getNodeParameter('order', item, undefined, { extractValue: true });
      const options = { url: `${(await this.getCredentials(type)).url}/orders/${order}`, qs: { detail: this.getNodeParameter('detail', item) } };
      try {
        found.push({ json: await this.helpers.httpRequestWithAuthentication(type, options), pairedItem: { item } });
      } catch (error) {
        if (!this.continueOnFail()) throw Object.assign(error, { context: { itemIndex: item } });
        found.push({ json: { error: error.message }, pairedItem: { item } });
      }
    }
    return [found];
  }
};
