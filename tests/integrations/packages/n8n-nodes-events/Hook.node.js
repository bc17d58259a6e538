// A webhook trigger. Its vendor checks the address with a GET, and signs each event with the registration's secret.
const { createHmac, randomUUID } = require('node:crypto');

const vendor = (context, method, path, body) =>
  context.helpers.httpRequest({ method, url: `${context.getNodeParameter('url')}/hooks${path}`, body });

exports.Hook = class {
  description = {
    name: 'hook',
    version: 1,
    group: ['trigger'],
    inputs: [],
    outputs: ['main', 'main'],
    webhooks: [
      { name: 'setup', httpMethod: 'GET', responseMode: 'onReceived', path: 'webhook' },
      { name: 'default', httpMethod: 'POST', responseMode: 'onReceived', path: 'webhook' },
    ],
    properties: [{ name: 'url' }, { name: 'topic', default: 'all' }],
  };

  webhookMethods = {
    default: {
      async checkExists() {
        return (await vendor(this, 'GET', '')).includes(this.getWorkflowStaticData('node').id);
      },
      async create() {
        const [own, secret] = [this.getWorkflowStaticData('node'), randomUUID()];
        const hook = { address: this.getNodeWebhookUrl('default'), topic: this.getNodeParameter('topic'), secret };
        Object.assign(own, { secret, id: (await vendor(this, 'POST', '', hook)).id });
        return true;
      },
      async delete() {
        await vendor(this, 'DELETE', `/${this.getWorkflowStaticData('node').id}`);
        return true;
      },
    },
  };

  async webhook() {
    const [request, own] = [this.getRequestObject(), this.getWorkflowStaticData('node')];
    if (this.getWebhookName() === 'setup') return { webhookResponse: (own.challenge = this.getQueryData().challenge) };
    if (request.header('X-Signature') !== createHmac('sha256', own.secret ?? '').update(request.rawBody).digest('hex')) {
      this.getResponseObject().status(401).set('X-Why', 'unsigned').json({ refused: true });
      return { noWebhookResponse: true };
    }
    const body = this.getBodyData();
    if (body.breaks) throw new Error('The event is broken');
    const items = [{ json: { ...body, challenge: own.challenge } }];
    return { workflowData: body.isOdd ? [[], items] : [items] };
  }
};
