// RPCs to the requester. Each runtime's event loop collects the answers.
import { callHost } from './host.js';
import { native } from './native.js';

const awaitedAnswers = new Map();
let requestHook, firstCallHook, onAllAnswered, neverSettled;

/** Sends an RPC. A failure is plain data, not an Error. */
export const request = (name, params) => send(name, () => native.encode(params));

export const requestEncoded = (name, json) => send(name, () => json);

function send(name, encode) {
  return new Promise((resolve, reject) => {
    awaitedAnswers.set(call(name, encode(), true), { resolve, reject });
    requestHook?.();
  });
}

export function notify(name, params) {
  call(name, native.encode(params), false);
}

function call(name, json, wantsAnswer) {
  if (firstCallHook && name !== 'logNodeOutput') {
    firstCallHook();
    firstCallHook = undefined;
  }
  return callHost('rpc', name, json, wantsAnswer);
}

/** Before the first RPC that is not a log line. */
export function beforeFirstCall(hook) {
  firstCallHook = hook;
}

export function onRequest(hook) {
  requestHook = hook;
}

export const awaitsAnswers = () => awaitedAnswers.size > 0;

/** Takes what the host call `wait` gave. */
export function receiveAnswer([number, succeeded, data]) {
  awaitedAnswers.get(number)?.[succeeded ? 'resolve' : 'reject'](data ?? undefined);
  awaitedAnswers.delete(number);
  if (!awaitsAnswers()) onAllAnswered?.();
}

export async function allAnswered() {
  while (awaitsAnswers()) await new Promise((resolve) => (onAllAnswered = resolve));
}

/** It never settles. Waiting for it runs the event loop until nothing keeps that alive. */
export const UNTIL_IDLE = new Promise(() => {});

export const neverSettles = () =>
  (neverSettled = new Error(
    'The code waits for a promise that nothing can settle. Make sure that it is resolved or rejected.',
  ));

export const isNeverSettles = (error) => error !== undefined && error === neverSettled;
