module.exports = { logWrapper: (supplied) => supplied, MemoryVectorStoreManager: {} };
