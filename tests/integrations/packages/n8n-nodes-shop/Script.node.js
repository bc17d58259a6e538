// Its `code` is the body of `execute`, so that a test can try any method of the context.
const AsyncFunction = (async () => {}).constructor;

exports.Script = class {
  description = {
    name: 'script',
    version: 1,
    inputs: ['main'],
    outputs: ['main'],
    properties: [{ name: 'code', default: '' }, { name: 'value', default: '' }],
  };

  async execute() {
    const result = await new AsyncFunction(this.getNodeParameter('code', 0)).call(this);
    return Array.isArray(result) ? result : [[{ json: { result } }]];
  }
};
