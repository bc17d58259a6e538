// One job from the engine: a node with its sub-nodes, and all that they leave behind besides their result.
export class Job {
  hints = [];
  subRuns = [];
  closers = [];
  customData = {};
  metadata = {};
  #graph;
  #given;

  constructor({ workflow, execution, members, staticData, contexts }, link) {
    Object.assign(this, { workflow, execution, members, staticData, contexts, link });
    this.#given = JSON.stringify(staticData);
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
    const written = Object.fromEntries(Object.entries(this.staticData).filter(([, data]) => Object.keys(data).length));
    const staticData = [JSON.stringify(written), JSON.stringify(this.staticData)].includes(this.#given) ? undefined : written;
    return { ...outcome, hints, subRuns, customData, metadata, contexts, waitTill, staticData };
  }
}

const text = (value) => (value == null || typeof value === 'string' ? (value ?? undefined) : JSON.stringify(value));

export function describeError(error) {
  const { name, message = String(error), description, httpCode, context } = error ?? {};
  const itemIndex = Number.isInteger(context?.itemIndex) ? context.itemIndex : undefined;
  return { name: text(name), message: text(message), description: text(description), httpCode: text(httpCode), itemIndex };
}
