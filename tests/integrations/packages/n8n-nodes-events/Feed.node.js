// A polling trigger. Its cursor is the number of entries that it has seen.
exports.Feed = class {
  description = { name: 'feed', version: 1, group: ['trigger'], polling: true, inputs: [], outputs: ['main'], properties: [{ name: 'url' }] };

  async poll() {
    const cursor = this.getWorkflowStaticData('node');
    const seen = cursor.seen ?? 0;
    cursor.seen = Infinity; // a failure must not store this
    const entries = await this.helpers.httpRequest({ url: this.getNodeParameter('url'), qs: { seen, mode: this.getMode() } });
    cursor.seen = seen + entries.length;
    const items = entries.map((entry) => ({ json: { entry } }));
    for (const item of items.filter(({ json }) => json.entry === 'file')) {
      item.binary = { data: await this.helpers.prepareBinaryData(Buffer.alloc(100_000, 'x'), 'large.txt') };
    }
    return items.length ? [items] : null;
  }
};
