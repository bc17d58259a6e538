// The parts of a streamed reply, on their way to the engine.

/** Nodes do not wait for a chunk to be sent. One call at a time keeps the order, and takes all that has gathered. */
export class ChunkQueue {
  #link;
  #gathered = [];
  #sent = Promise.resolve();

  constructor(job) {
    this.#link = job.link;
    job.closers.push(() => this.#sent);
  }

  add(kind, itemIndex, content) {
    const text = typeof content === 'string' ? content : JSON.stringify(content);
    if (this.#gathered.push([kind, itemIndex, text ?? null]) > 1) return;
    this.#sent = this.#sent.then(() => this.#link.call('stream.send', [this.#gathered.splice(0)]));
    this.#sent.catch(() => {}); // the job fails with it when it closes
  }
}
