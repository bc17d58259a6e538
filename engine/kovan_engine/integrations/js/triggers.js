// Triggers that poll, and those that listen for as long as their job lasts.
import { lacking } from './context.js';
import { sendableOutputs } from './execute.js';
import { Job, describeError } from './job.js';
import { RunningContext } from './running.js';

const POLL_BUDGET_MS = 5 * 60_000;
const MOST_UNSTORED = { events: 10_000, characters: 128 * 2 ** 20 };
const IN_A_WRITE = { events: 100, characters: 4 * 2 ** 20 };

/** Outside an execution there are no items, so a parameter is asked for without an index. */
export class TriggerContext extends RunningContext {
  constructor(job, member, { mode, activation }) {
    super(job, member, { main: [[{ json: {} }]] });
    this.getNodeParameter = (name, fallback, options) => this.parameter(name, 0, fallback, options);
    this.getMode = () => mode;
    this.getActivationMode = () => activation;
    this.helpers.registerCron = lacking('helpers.registerCron', 'only polling triggers are given a timetable');
  }

  getPollBudgetMs() {
    return POLL_BUDGET_MS;
  }
}

export function pollTrigger({ name, pollTimes, mode, activation, ...given }, link) {
  const job = new Job(given, link);
  return job.outcomeOf(async () => {
    const context = new TriggerContext(job, job.members[name], { mode, activation });
    context.node.parameters.pollTimes = pollTimes;
    return { outputs: sendableOutputs(await context.type.poll.call(context)) };
  });
}

/** It ends when the engine says so, and its `answer` is whether it should be started again. */
export function listen({ name, activation, ...given }, link) {
  const job = new Job(given, link);
  return job.outcomeOf(async () => {
    const context = new TriggerContext(job, job.members[name], { mode: 'trigger', activation });
    if (!context.type.trigger) return { answer: false }; // it can only be started by hand
    const failed = context.helpers.createDeferredPromise();
    const events = new Events(job, failed.reject);
    failed.promise.catch(() => {}); // it may be rejected before it is awaited
    link.signal.addEventListener('abort', () => failed.reject(link.signal.reason));
    context.emit = (outputs, response, done) => events.add({ outputs: sendableOutputs(outputs) ?? [] }, response, done);
    context.emitError = failed.reject;
    context.saveFailedExecution = (error) => events.add({ error: describeError(error) });
    const started = await context.type.trigger.call(context);
    try {
      // One that cannot be closed holds nothing open, so it is started anew for each edit of its workflow.
      const toldToClose = link.call('trigger.listening', [Boolean(started?.closeFunction)]);
      await Promise.race([toldToClose, link.retirement, failed.promise]);
    } finally {
      // A connection that has failed often cannot be closed either, and the first error is the one that explains.
      await Promise.allSettled([(async () => started?.closeFunction?.())()]);
      await events.stored();
    }
    return { answer: true };
  });
}

/** Has the engine store each event as an execution, in order, and tells the trigger how those have ended. */
class Events {
  #unstored = [];
  #unstoredSize = 0;
  #storing;
  #awaited = new Map(); // by execution, the promises that its end resolves
  #isWatching = false;

  constructor(job, fail) {
    Object.assign(this, { job, fail });
  }

  add(event, response, done) {
    if (this.#unstored.length >= MOST_UNSTORED.events || this.#unstoredSize >= MOST_UNSTORED.characters) {
      return this.fail(new Error(`Events came faster than they could be stored, and ${this.#unstored.length} are waiting.`));
    }
    const entry = { text: JSON.stringify(event), response, done };
    this.#unstored.push(entry);
    this.#unstoredSize += entry.text.length;
    // A trigger may move its cursor just before or just after it emits.
    queueMicrotask(() => (entry.staticData = this.job.changedStaticData()));
    this.#storing ??= this.#storeAll();
  }

  async stored() {
    await this.#storing;
  }

  async #storeAll() {
    await new Promise(setImmediate);
    while (this.#unstored.length) {
      const entries = this.#takeBatch();
      try {
        await this.#store(entries);
      } catch {
        // A write is all or nothing, and one event that cannot be stored must not take the others with it.
        for (const entry of entries) await this.#store([entry]).catch(this.fail);
      }
    }
    this.#storing = undefined;
  }

  #takeBatch() {
    let [count, size] = [0, 0];
    while (count < Math.min(this.#unstored.length, IN_A_WRITE.events) && size < IN_A_WRITE.characters) {
      size += this.#unstored[count++].text.length;
    }
    this.#unstoredSize -= size;
    return this.#unstored.splice(0, count);
  }

  async #store(entries) {
    const events = entries.map(({ text }) => JSON.parse(text));
    const ids = await this.job.link.call('trigger.emit', [events, entries.at(-1).staticData ?? null]);
    entries.forEach((entry, index) => (entry.response || entry.done) && this.#awaited.set(ids[index], entry));
    if (this.#awaited.size && !this.#isWatching) this.#watch().catch(this.fail);
  }

  // One call asks about all, since a process may have only so many unanswered.
  async #watch() {
    this.#isWatching = true;
    while (this.#awaited.size) {
      for (const [id, status, message] of await this.job.link.call('trigger.ended', [[...this.#awaited.keys()]])) {
        const { response, done } = this.#awaited.get(id);
        const resultData = { runData: {}, error: ['success', 'waiting'].includes(status) ? undefined : { message } };
        this.#awaited.delete(id);
        response?.resolve({});
        done?.resolve({ status, finished: status === 'success', mode: 'trigger', data: { resultData } });
      }
    }
    this.#isWatching = false;
  }
}
