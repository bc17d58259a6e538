// The Simple Vector Store: LangChain's search, over a copy of what the engine's store has.
//
// A copy outlives its job. Before each search the engine is asked how far the store goes, and only the rest is fetched.
import { libraryOfAi } from './installed.js';

const MOST_COPIED_BYTES = 256 * 2 ** 20;
const BYTES_IN_A_WRITE = 2 ** 20;

const copies = new Map(); // by key, the last used at the end
const contexts = new WeakMap(); // by logger

/** These nodes get their stores from one manager, to which they give nothing of their context but its logger. */
export function withStoredVectors(type) {
  libraryOfAi('@n8n/ai-utilities').MemoryVectorStoreManager.getInstance = (embeddings, logger) => new Manager(contexts.get(logger), embeddings);
  const adapted = Object.create(type);
  for (const method of ['execute', 'supplyData'].filter((name) => type[name])) {
    adapted[method] = function (...given) {
      contexts.set((this.logger = { ...this.logger }), this);
      return type[method].apply(this, given);
    };
  }
  return adapted;
}

const cleared = new WeakMap(); // the keys that each job has cleared

class Manager {
  constructor(context, embeddings) {
    Object.assign(this, { context, embeddings });
  }

  async getVectorStore(key) {
    return new (storeClass())(this.embeddings, new StoredVectors(this.context, String(key)));
  }

  /** The old documents go only once the new ones have their vectors, which may fail. */
  async addDocuments(key, documents, clearsFirst) {
    const stored = new StoredVectors(this.context, String(key));
    const vectors = await this.embeddings.embedDocuments(documents.map(({ pageContent }) => pageContent));
    if (clearsFirst) {
      const { job } = this.context;
      const keys = cleared.get(job) ?? cleared.set(job, new Set()).get(job);
      // The node asks for this with each batch, and would keep only its last.
      if (!keys.has(key)) await stored.forget();
      keys.add(key);
    }
    await stored.add(vectors, documents);
  }
}

class StoredVectors {
  #context;
  #key;

  constructor(context, key) {
    this.#context = context;
    this.#key = key;
  }

  forget() {
    return this.#ask('memory.forget');
  }

  async add(vectors, documents) {
    let [entries, bytes] = [[], 0];
    const write = () => this.#ask('memory.append', entries, null);
    for (const [index, vector] of vectors.entries()) {
      const { pageContent: content, metadata, id } = documents[index];
      const numbers = packed(vector);
      const entry = [{ content, metadata, id, width: numbers.BYTES_PER_ELEMENT }, Buffer.from(numbers.buffer).toString('base64')];
      const size = Buffer.byteLength(JSON.stringify(entry[0])) + numbers.byteLength;
      if (entries.length && bytes + size > BYTES_IN_A_WRITE) {
        await write();
        [entries, bytes] = [[], 0];
      }
      entries.push(entry);
      bytes += size;
    }
    if (entries.length) await write();
  }

  /** At least all that the store had when this was called, in the shape of LangChain's `memoryVectors`. */
  async all() {
    for (;;) {
      const { generation, end } = await this.#ask('memory.latest', 0);
      const copy = copyOf(this.#key, generation, end);
      while (copy.end < end && !copy.isOutdated) await this.#extend(copy);
      if (!copy.isOutdated) return copy.vectors;
    }
  }

  /** Searches that come together share each page. If the job that fetches it fails or is stopped, another takes over. */
  async #extend(copy) {
    if (copy.fetching) return copy.fetching.catch(() => {});
    const { signal } = this.#context.link;
    let stop;
    const stopped = new Promise((_, reject) => (stop = () => reject(signal.reason)));
    signal.throwIfAborted();
    signal.addEventListener('abort', stop);
    const page = Promise.race([this.#ask('memory.page', copy.end), stopped]);
    copy.fetching = page.then((fetched) => copy.take(fetched)).finally(() => {
      signal.removeEventListener('abort', stop);
      copy.fetching = undefined;
    });
    return copy.fetching;
  }

  #ask(call, ...values) {
    return this.#context.ask(call, [this.#context.node.name, this.#key, ...values]);
  }
}

class Copy {
  vectors = [];
  end = 0;
  isOutdated = false;

  constructor(generation) {
    this.generation = generation;
  }

  take({ generation, entries }) {
    if (generation !== this.generation || entries[0]?.[0] !== this.end) return void (this.isOutdated = true);
    for (const [, end, { width, ...document }, encoded] of entries) {
      const { buffer } = new Uint8Array(Buffer.from(encoded, 'base64'));
      this.vectors.push({ ...document, embedding: width === 4 ? new Float32Array(buffer) : new Float64Array(buffer) });
      this.end = end;
    }
  }
}

/** Other stores' copies make way until this one has room for `bytes`. */
function copyOf(key, generation, bytes) {
  const held = copies.get(key);
  const copy = held?.generation === generation && !held.isOutdated ? held : new Copy(generation);
  copies.delete(key);
  let total = [...copies.values()].reduce((sum, { end }) => sum + end, bytes);
  for (const [other, { end }] of copies) {
    if (total <= MOST_COPIED_BYTES && copies.size < 1000) break;
    copies.delete(other);
    total -= end;
  }
  if (generation !== null) copies.set(key, copy);
  return copy;
}

/** In half the room where that loses nothing, so that scores are exactly n8n's. */
function packed(vector) {
  return (vector.every((number) => Math.fround(number) === number) ? Float32Array : Float64Array).from(vector);
}

let defined;

/** It extends LangChain's, which is loaded only when a node needs it. Its methods are called through a proxy. */
function storeClass() {
  const { MemoryVectorStore } = libraryOfAi('@langchain/classic/vectorstores/memory');
  // Nodes change the documents that they are given.
  const detach = (document) => Object.assign(document, { metadata: structuredClone(document.metadata) });
  return (defined ??= class extends MemoryVectorStore {
    constructor(embeddings, stored) {
      super(embeddings);
      Object.defineProperty(this, 'stored', { value: stored });
    }

    addVectors(vectors, documents) {
      return this.stored.add(vectors, documents);
    }

    async similaritySearchVectorWithScore(...given) {
      this.memoryVectors = await this.stored.all();
      return (await super.similaritySearchVectorWithScore(...given)).map(([document, score]) => [detach(document), score]);
    }

    async maxMarginalRelevanceSearch(...given) {
      this.memoryVectors = await this.stored.all();
      return (await super.maxMarginalRelevanceSearch(...given)).map(detach);
    }
  });
}
