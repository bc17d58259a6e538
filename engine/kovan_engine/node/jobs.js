// For the programs that `Call.run_jobs` calls. Each takes `{shared, jobs}`, with one job for each item.
import { isOutOfMemory } from 'guest/core/errors.js';

function failure(error) {
  if (isOutOfMemory(error)) throw error; // so that the task fails with the name of its limit
  return { error: String(error?.message ?? error), remedy: error?.remedy };
}

/** A program that answers each job with `{value}`, or with `{error}` if `work` throws. */
export const forEachJob = (work) => ({ shared, jobs }) =>
  jobs.map((job) => {
    try {
      return { value: work({ ...shared, ...job }) };
    } catch (error) {
      return failure(error);
    }
  });

/** The same for async work, one job after the other. */
export const awaitEachJob = (work) => async ({ shared, jobs }) => {
  const answers = [];
  for (const job of jobs) answers.push(await work({ ...shared, ...job }).then((value) => ({ value }), failure));
  return answers;
};

export function fail(message, remedy) {
  throw Object.assign(new Error(message), { remedy });
}
