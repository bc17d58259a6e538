// Runs promise jobs, timers and the answers to RPCs, in Node's order.
import { callHost } from '../core/host.js';
import { native } from '../core/native.js';
import { UNTIL_IDLE, awaitsAnswers, isNeverSettles, neverSettles, receiveAnswer } from '../core/requests.js';
import { raiseNextRejection } from './scripts.js';
import { fireNextTimer, msToNextTimer, timersKeepAlive } from './timers.js';

// A package has called something that is not there. Most likely Node has it. Only packages' files start with a slash.
const LACKED_BY_PACKAGE = /^\w+: .* is not (?:a function|a constructor|defined)\n {4}at .*\(\//;
const THROUGH_PACKAGE = /\n {4}at (?:.*\()?\//;

/** A package that finds itself outside Node can fail in any words, or throw a bare text, or never answer. */
const mayComeFromPackage = (error, awaited) =>
  isNeverSettles(error) ? awaited !== UNTIL_IDLE : typeof error?.stack !== 'string' || THROUGH_PACKAGE.test(error.stack);

/** Resumes the task with the outcome of each promise that it yields, or with what a timer threw meanwhile. */
export function runToEnd(task) {
  const next = task.next.bind(task); // the code could remove it from the prototype
  for (let step = next(); !step.done; ) {
    const promise = step.value;
    let outcome;
    try {
      for (runJobs(promise); native.isPending(promise); runJobs(promise)) nextEvent(promise);
      outcome = native.outcome(promise);
    } catch (error) {
      if (LACKED_BY_PACKAGE.test(error?.stack)) callHost('needsNode');
      else if (mayComeFromPackage(error, promise)) callHost('packageFailed');
      step = task.throw(error);
      continue;
    }
    step = next(outcome);
  }
}

function runJobs(awaited) {
  do native.runJobs();
  while (raiseNextRejection(awaited));
}

function nextEvent(awaited) {
  const timeout = msToNextTimer();
  const hasTimers = awaited === UNTIL_IDLE ? timersKeepAlive() : timeout !== null;
  if (!hasTimers && !awaitsAnswers()) throw neverSettles();
  const answer = timeout === 0 && !awaitsAnswers() ? null : callHost('wait', timeout);
  if (answer) receiveAnswer(answer);
  else fireNextTimer();
}
