// Only the name and the parameters of n8n's Simple Memory: kovan supplies its data.
exports.Memory = class {
  description = {
    name: 'memoryBufferWindow',
    version: 1.3,
    inputs: [],
    outputs: ['ai_memory'],
    properties: [{ name: 'session', default: '' }, { name: 'contextWindowLength', default: 2 }],
  };
};
