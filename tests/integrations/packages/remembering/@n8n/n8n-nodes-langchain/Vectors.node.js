// Reaches its store as n8n's Simple Vector Store does. A text's vector is the JSON in it.
const { MemoryVectorStoreManager } = require('@n8n/ai-utilities');

const embeddings = { embedDocuments: async (texts) => texts.map((text) => JSON.parse(text)) };

exports.Vectors = class {
  description = { name: 'vectorStoreInMemory', version: 1, inputs: ['main'], outputs: ['main'], properties: [] };

  async execute() {
    const { add, clear } = this.getInputData()[0].json.body;
    const manager = MemoryVectorStoreManager.getInstance(embeddings, this.logger);
    // Batches of one, each of which asks to clear.
    for (const vector of add ?? []) await manager.addDocuments('facts', [{ pageContent: JSON.stringify(vector) }], clear);
    const found = await (await manager.getVectorStore('facts')).similaritySearchVectorWithScore();
    return [[{ json: { vectors: found.map(([{ embedding }]) => [...embedding]) } }]];
  }
};
