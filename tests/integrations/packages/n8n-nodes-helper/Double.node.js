// A tool that is a sub-node. As n8n's do, it also has `execute`, for agents that hand their calls back.
exports.Double = class {
  description = { name: 'double', version: 1, inputs: [], outputs: ['ai_tool'], properties: [] };

  async supplyData() {
    const invoke = async (input) => {
      const { index } = this.addInputData('ai_tool', [[{ json: input }]]);
      const json = { doubled: input.number * 2 };
      this.addOutputData('ai_tool', index, [[{ json }]]);
      return JSON.stringify([json]);
    };
    return { response: { name: this.getNode().name, description: 'Doubles a number', invoke } };
  }

  async execute() {
    return [this.getInputData().map(({ json }) => ({ json: { doubled: json.number * 2 } }))];
  }
};
