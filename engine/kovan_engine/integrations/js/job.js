// One job from the engine: a node with its sub-nodes, and all that they leave behind besides their result.
export class Job {
  hints = [];
  subRuns = [];
  closers = [];
  customData = {};
  metadata = {};
  #graph;
  #staticData;
  #given;

  constructor({ workflow, execution, members, contexts }, link) {
    Object.assign(this, { workflow, execution, members, contexts, link });
  }

  /** Few nodes use it, so it is fetched when one does. */
  get staticData() {
    if (!this.#staticData) this.#given = JSON.stringify((this.#staticData = this.link.callSync('staticData', [])));
    return this.#staticData;
  }

  /** A copy of it all, unless it has always been as it was fetched. */
  changedStaticData() {
    const written = Object.entries(this.#staticData ?? {}).filter(([, data]) => Object.keys(data).length);
    const text = JSON.stringify(Object.fromEntries(written));
    if (!this.#staticData || text === this.#given) return undefined;
    this.#given = undefined;
    return JSON.parse(text);
  }

  /** All the workflow's nodes and connections, which few nodes read. */
  get graph() {
    return (this.#graph ??= this.link.callSync('graph', []));
  }

  /** What `work` gives, or its `error`, in the shape of `Outcome` in `integrations/results.py`. */
  async outcomeOf(work) {
    let outcome;
    try {
      outcome = await work();
    } catch (error) {
      outcome = { error: describeError(error) };
    }
    const closed = await Promise.allSettled(this.closers.map(async (close) => close()));
    const unclosed = closed.find(({ status }) => status === 'rejected');
    if (unclosed && !outcome.error) outcome = { error: describeError(unclosed.reason) };
    const { hints, subRuns, customData, metadata, contexts, waitTill } = this;
    const staticData = this.changedStaticData();
    return { ...outcome, hints, subRuns, customData, metadata, contexts, waitTill, staticData };
  }
}

const text = (value) => (value == null || typeof value === 'string' ? (value ?? undefined) : JSON.stringify(value));

export function describeError(error) {
  const { name, message = String(error), description, httpCode, context } = error ?? {};
  const itemIndex = Number.isInteger(context?.itemIndex) ? context.itemIndex : undefined;
  return { name: text(name), message: text(message), description: text(description), httpCode: text(httpCode), itemIndex };
}
