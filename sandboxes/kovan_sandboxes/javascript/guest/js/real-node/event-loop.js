// Drives a task on Node's own event loop, and brings the answers to RPCs into that loop.
import process from 'node:process';

import { isOutOfMemory } from '../core/errors.js';
import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { awaitsAnswers, neverSettles, onRequest, receiveAnswer } from '../core/requests.js';
import { decodeLoneByteList } from './byte-lists.js';

// The host writes a byte here when answers wait. It sends none unasked, since we may be blocked in a host call.
const BELL = 4;

let bell;

onRequest(() => {
  const { Socket } = require('node:net'); // not imported: see main.js
  bell ??= new Socket({ fd: BELL, writable: false }).on('data', collectAnswers);
  bell.ref();
});

function collectAnswers() {
  const answers = callHost('answers');
  (decodeLoneByteList(answers) ?? native.decode(answers)).forEach(receiveAnswer);
  if (!awaitsAnswers()) bell.unref();
}

/** n8n's tasks start in one. Only there does an immediate always come before a timer, however late the loop is. */
export function inInputCallback(callback) {
  const { port1, port2 } = new MessageChannel();
  port1.once('message', () => {
    port1.close();
    callback();
  });
  port2.postMessage(null);
}

/** Resumes the task with the outcome of each promise that it yields, or with what a callback threw meanwhile. */
export function runToEnd(task) {
  let awaited;

  function resume(succeeded, outcome) {
    // V8 lets code catch this one. Uncaught, it is the memory limit, which continue-on-fail must not word otherwise.
    if (!succeeded && isOutOfMemory(outcome)) callHost('outOfMemory');
    const { done, value: promise } = succeeded ? task.next(outcome) : task.throw(outcome);
    if (done) return void callHost('task'); // it blocks until the runner ends this process, so nothing runs on
    awaited = promise;
    promise.then(
      (value) => awaited === promise && resume(true, value),
      (reason) => awaited === promise && resume(false, reason),
    );
  }

  process.on('uncaughtException', (error) => resume(false, error));
  process.on('unhandledRejection', () => {});
  process.on('beforeExit', () => setImmediate(resume, false, neverSettles()));
  process.exit = (status) => {
    throw new Error(`process.exit(${status ?? ''}) was called. A task ends by returning its result.`);
  };
  resume(true);
}
