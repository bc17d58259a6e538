// The root of a resident's bundle: it takes jobs, and has the engine's `perform` run them side by side.
// `kovan_common/residents.py` has its calls.
import './native.js';
import './event-loop.js';
import './older-versions.js';

import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import { writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import net from 'node:net';
import process from 'node:process';
import { format } from 'node:util';

import { stopClock } from '../core/clock.js';
import { isOutOfMemory } from '../core/errors.js';
import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { notify, request, requestEncoded } from '../core/requests.js';
import { beforeConnecting, trustOperatorsAuthorities } from './network.js';

const BELL = 4; // `kovan_sandboxes/node/resident.py` reads from it which job is running
const MOST_CONNECTIONS = 50_000; // each leaves behind the handle that its stream came in, which cannot be closed
const LONGEST_LINE = 1 << 16;

const [, policy] = callHost('task');
const { folder, beatMs, memoryMib, outputMib } = callHost('resident.terms');
// V8 ends the process when its heap is full, but only throws when it cannot have a buffer.
const OUT_OF_MEMORY = {
  message: `The integration reached its memory limit of ${memoryMib} MiB. Give it fewer items at a time, or ask the operator to raise memory_mib.`,
};
const running = new Map();
const context = new AsyncLocalStorage(); // holds the job that the running code descends from, which may have ended
let startedJobs = 0;
let announcedJobs = 0; // how many of them the requester knows not to repeat

let announceRetirement;
/** A job that would otherwise go on for ever ends when this resolves, so that the process can. */
const retirement = new Promise((resolve) => (announceRetirement = resolve));

function retire() {
  notify('resident.retire', []);
  announceRetirement();
}

class Job {
  #aborter = new AbortController();
  hasAnnouncedEffect = false;

  constructor(number) {
    this.number = number;
    running.set(number, this);
  }

  get hasEnded() {
    return !running.has(this.number);
  }

  async run({ stoppedClock, ...described }, items) {
    if (stoppedClock !== undefined) stopClock(stoppedClock);
    const link = {
      folder,
      items,
      signal: this.#aborter.signal,
      retirement,
      call: async (name, params = []) => requestEncoded(this.tagged(name), bounded(params)),
      callSync: (name, params = []) => {
        const [succeeded, data] = callHost('resident.await', this.tagged(name), bounded(params));
        if (!succeeded) throw data;
        return data ?? undefined;
      },
    };
    try {
      noteRunning();
      this.#end('resident.done', bounded([{ result: await integrations().perform(described, link) }]));
    } catch (error) {
      if (isOutOfMemory(error)) failRunningJob(OUT_OF_MEMORY);
      this.fail(error);
    }
  }

  fail(error) {
    this.#end('resident.failed', encodedError(error));
  }

  abort() {
    running.delete(this.number);
    context.run(this, () => (noteRunning(), this.#aborter.abort()));
  }

  log(text) {
    if (!this.hasEnded) notify(this.tagged('logNodeOutput'), [text.slice(0, LONGEST_LINE)]);
  }

  tagged(name) {
    return `${this.number}:${name}`;
  }

  #end(name, encoded) {
    if (running.delete(this.number)) callHost('rpc', this.tagged(name), encoded, false);
  }
}

let loaded;
const integrations = () => (loaded ??= createRequire(`${process.env.KOVAN_BUNDLES}/`)('./integrations.js'));

/** The host would end the whole process for a message past the limit. */
function bounded(params) {
  const encoded = native.encode(params);
  if (encoded.length <= outputMib * 2 ** 20) return encoded;
  throw new RangeError(
    `The node's data is past the output limit of ${outputMib} MiB. Return less at a time, or ask the operator to raise output_mib.`,
  );
}

function encodedError(error) {
  const isObject = typeof error === 'object' && error !== null;
  const message = typeof error?.message === 'string' ? error.message : format(error);
  const plain = { message: message.slice(0, LONGEST_LINE), name: error?.name, stack: error?.stack };
  try {
    return bounded([{ ...(isObject ? error : {}), ...plain, toJSON: undefined }]);
  } catch {
    return bounded([{ message: plain.message }]); // its members are circular, or too large
  }
}

let noted;

function noteRunning() {
  const job = context.getStore();
  if (!job || job === noted) return;
  try {
    writeSync(BELL, new BigUint64Array([BigInt(job.number)]));
    noted = job;
  } catch {
    // The socket is full. The next callback tries again.
  }
}

/** The process may be in any state after this, so later jobs get a new one. */
function failRunningJob(error) {
  const job = context.getStore();
  if (!job || job.hasEnded) return;
  retire();
  job.fail(error);
}

/**
 * The call that must be answered before a socket is used, if any, and what to do once it has been. A driver's pool may
 * write for one job in a callback of another, so either call also bars all the running jobs from being repeated.
 */
function dueAnnouncement() {
  const [job, covered] = [context.getStore(), startedJobs];
  const isFirst = job && !job.hasEnded && !job.hasAnnouncedEffect;
  if (!isFirst && announcedJobs === covered) return undefined;
  const done = () => {
    announcedJobs = Math.max(announcedJobs, covered);
    if (isFirst) job.hasAnnouncedEffect = true;
  };
  return { name: isFirst ? job.tagged('kovan.effect') : 'resident.willSend', done };
}

const notSent = ({ message }) => Object.assign(new Error(`Nothing was sent: ${message}`), { code: 'ECONNABORTED' });

function watchSockets() {
  let connections = 0;
  beforeConnecting(async () => {
    if (++connections === MOST_CONNECTIONS) retire();
    const due = dueAnnouncement();
    if (due) await request(due.name, []).then(due.done, (failure) => Promise.reject(notSent(failure)));
  });
  // A job may also use a connection that an earlier one left open. Here the call blocks, because code may count on a
  // write having left before it closes the socket or starts TLS on it. Node calls this again once it has connected.
  const write = net.Socket.prototype._writeGeneric;
  net.Socket.prototype._writeGeneric = function (...values) {
    const due = !this._isStdio && !this.connecting && dueAnnouncement();
    if (due) {
      const [succeeded, failure] = callHost('resident.await', due.name, native.encode([]));
      // A shared connection must not break because one job was aborted just now.
      if (!succeeded && !failure.jobHasEnded) return values.at(-1)(notSent(failure));
      if (succeeded) due.done();
      else callHost('resident.await', 'resident.willSend', native.encode([]));
    }
    return write.apply(this, values);
  };
}

function watchProcess() {
  // A terminal or a service manager signals the runner's whole group, and jobs must outlast that while it drains.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
  process.on('uncaughtException', (error) =>
    failRunningJob({ message: `The integration threw an uncaught error: ${error?.message ?? error}`, stack: error?.stack }),
  );
  // Libraries leave these behind in ordinary use.
  process.on('unhandledRejection', (reason) => console.error('Unhandled rejection:', reason?.message ?? reason));
  process.exit = (status) => {
    const error = new Error(`The integration called process.exit(${status ?? ''})`);
    failRunningJob(error);
    throw error;
  };
  for (const name of ['log', 'info', 'warn', 'error']) {
    console[name] = (...values) => context.getStore()?.log(format(...values));
  }
  createHook({ before: noteRunning }).enable();
  setInterval(() => callHost('resident.beat'), beatMs);
}

function receive([number, ...start]) {
  if (!start.length) return running.get(number)?.abort();
  const job = new Job(number);
  startedJobs++;
  context.run(job, () => job.run(...start));
}

async function takeJobs() {
  for (;;) (await request('resident.next', [])).forEach(receive);
}

process.env.TZ = policy.process_timezone;
trustOperatorsAuthorities();
watchSockets();
watchProcess();
takeJobs();
