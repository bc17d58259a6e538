// Runs promise jobs, timers and the answers to RPCs, in Node's order, until the task's promise settles.
import { callHost } from './host.js';
import { native } from './native.js';
import { fireNextTimer, msToNextTimer } from './timers.js';

const awaitedAnswers = new Map();

/** Sends an RPC to the requester. A failure is plain data, not an Error. */
export function request(name, params) {
  return new Promise((resolve, reject) => {
    awaitedAnswers.set(callHost('rpc', name, native.encode(params), true), { resolve, reject });
  });
}

export function notify(name, params) {
  callHost('rpc', name, native.encode(params), false);
}

/** The promise's value. Throws its reason, or what a timer threw. */
export function runUntilSettled(promise) {
  for (native.runJobs(); native.isPending(promise); native.runJobs()) nextEvent();
  return native.outcome(promise);
}

function nextEvent() {
  const timeout = msToNextTimer();
  if (timeout === null && !awaitedAnswers.size) {
    throw new Error('The code waits for a promise that nothing can settle. Make sure that it is resolved or rejected.');
  }
  const answer = timeout === 0 && !awaitedAnswers.size ? null : callHost('wait', timeout);
  if (!answer) return fireNextTimer();
  const [number, succeeded, data] = answer;
  awaitedAnswers.get(number)?.[succeeded ? 'resolve' : 'reject'](data ?? undefined);
  awaitedAnswers.delete(number);
}
