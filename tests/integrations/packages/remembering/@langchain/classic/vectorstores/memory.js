exports.MemoryVectorStore = class {
  async similaritySearchVectorWithScore() {
    return this.memoryVectors.map((vector) => [{ ...vector }, 1]);
  }
};
