// Evaluates all of a node's templates for all of its items. The engine's side is `expressions/sandboxed.py`.
import { compile } from './compile.js';
import { prepare } from './prepare.js';
import { WRITERS, noteOn, reviveDates } from './results.js';
import { namesFor } from './variables.js';

export default function ({ unprepared, jobs, variables, offset, areItems, hasDates }, task) {
  if (unprepared) return unprepared.map(prepare);
  const input = task.items;
  if (hasDates) reviveDates(input);
  const fieldsAt = areItems ? (index) => input[index]?.json : (index) => input[index - offset];
  const names = namesFor(task, variables);
  return jobs.map((job) => evaluate({ ...job, mayHoldDates: job.mayHoldDates || hasDates }, names, fieldsAt, task));
}

/** Gives `[columns, notes]`. A note is `[column, position, kind, ...facts]`, and stands for what is null there. */
function evaluate(job, names, fieldsAt, task) {
  const run = compile(job.codes, names);
  const write = WRITERS[job.form];
  const columns = job.codes.map(() => []);
  const notes = [];
  const results = [];
  for (let index = job.start, position = 0; index < job.stop; index++, position++) {
    try {
      if (run.usesNames) task.moveTo(index);
      run(fieldsAt(index), results);
      for (let column = 0; column < results.length; column++) {
        let value = results[column];
        if (typeof value !== 'string') {
          if (write) value = write(value);
          else if (typeof value !== 'boolean' && !Number.isFinite(value)) {
            const note = noteOn(value, job);
            if (note) notes.push([column, position, ...note]);
            if (note) value = null;
          }
        }
        columns[column][position] = value;
      }
    } catch (error) {
      if (error?.name === 'InternalError') throw error;
      for (const column of columns) column[position] = null;
      notes.push([0, position, 'error', String(error?.message), String(error?.description ?? '')]);
    }
  }
  return [columns, notes];
}
