// A type with a class for each version.
const greeter = (version, word) => ({
  description: { name: 'greeter', version, inputs: ['main'], outputs: ['main'], properties: [] },
  async execute() {
    return [this.helpers.returnJsonArray({ word })];
  },
});

exports.Greeter = class {
  nodeVersions = { 1: greeter(1, 'hello'), 2: greeter(2, 'hi') };
};
