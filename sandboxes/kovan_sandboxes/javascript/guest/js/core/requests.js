// RPCs to the requester. Each runtime's event loop collects the answers.
import { callHost } from './host.js';
import { native } from './native.js';

const awaitedAnswers = new Map();
let requestHook;

/** Sends an RPC. A failure is plain data, not an Error. */
export function request(name, params) {
  return new Promise((resolve, reject) => {
    awaitedAnswers.set(callHost('rpc', name, native.encode(params), true), { resolve, reject });
    requestHook?.();
  });
}

export function notify(name, params) {
  callHost('rpc', name, native.encode(params), false);
}

export function onRequest(hook) {
  requestHook = hook;
}

export const awaitsAnswers = () => awaitedAnswers.size > 0;

/** Takes what the host call `wait` gave. */
export function receiveAnswer([number, succeeded, data]) {
  awaitedAnswers.get(number)?.[succeeded ? 'resolve' : 'reject'](data ?? undefined);
  awaitedAnswers.delete(number);
}

export const neverSettles = () =>
  new Error('The code waits for a promise that nothing can settle. Make sure that it is resolved or rejected.');
