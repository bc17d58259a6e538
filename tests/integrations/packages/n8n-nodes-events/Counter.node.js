// Counts its runs in static data, under a name. Between reading and writing it makes a request.
exports.Counter = class {
  description = { name: 'counter', version: 1, inputs: ['main'], outputs: ['main'], properties: [{ name: 'url' }, { name: 'key' }] };

  async execute() {
    const [counts, key] = [this.getWorkflowStaticData('global'), this.getNodeParameter('key', 0)];
    if (key === 'exit') process.exit(1);
    await this.helpers.httpRequest({ url: this.getNodeParameter('url', 0) });
    counts[key] = (counts[key] ?? 0) + 1;
    return [[{ json: counts }]];
  }
};
