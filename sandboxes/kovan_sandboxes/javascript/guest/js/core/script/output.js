// A script's `console` and `process`, which print as Node's do. A Code node's `console` follows n8n instead.
import process from 'node:process';
import { format, inspect } from 'node:util';

import { notify } from '../requests.js';

const PIECE = 1 << 18; // characters in one call

/** What `process.exit` throws. Code can catch it, but then prints nothing more and calls no tool. */
export const exit = { thrown: undefined, status: 0 };

export function checkRunning() {
  if (exit.thrown) throw exit.thrown;
}

/** The listeners are called once, even if one of them exits. */
export function announceExit(status) {
  const listeners = process.listeners('exit');
  process.removeAllListeners('exit');
  for (const listener of listeners) listener.call(process, status);
}

function write(stream, text) {
  checkRunning();
  for (let start = 0, end; start < text.length; start = end) {
    end = start + PIECE + (text.codePointAt(start + PIECE - 1) > 0xffff ? 1 : 0);
    notify('script.emit', [stream, text.slice(start, end)]);
  }
}

function streamOf(name, fd) {
  let decoder;
  function writeChunk(chunk, ...rest) {
    write(name, typeof chunk === 'string' ? chunk : (decoder ??= new TextDecoder()).decode(chunk, { stream: true }));
    if (typeof rest.at(-1) === 'function') process.nextTick(rest.at(-1));
    return true;
  }
  const stream = { fd, isTTY: false, writable: true, write: writeChunk, emit: () => false };
  for (const method of ['on', 'once', 'off', 'removeListener', 'prependListener', 'end']) stream[method] = () => stream;
  return stream;
}

function tableOf(data, wanted) {
  const isRecord = (row) => typeof row === 'object' && row !== null;
  const rows = Object.entries(data);
  const columns = wanted ?? [...new Set(rows.flatMap(([, row]) => (isRecord(row) ? Object.keys(row) : [])))];
  const hasValues = rows.some(([, row]) => !isRecord(row));
  const shown = (value) => inspect(value, { breakLength: Infinity, depth: 0 });
  const cells = rows.map(([index, row]) => [
    index,
    ...columns.map((column) => (isRecord(row) && column in row ? shown(row[column]) : '')),
    ...(hasValues ? [isRecord(row) ? '' : shown(row)] : []),
  ]);
  const head = ['(index)', ...columns, ...(hasValues ? ['Values'] : [])];
  const widths = head.map((name, at) => cells.reduce((most, row) => Math.max(most, row[at].length), name.length));
  const line = (row) => `│ ${row.map((cell, at) => cell.padEnd(widths[at])).join(' │ ')} │`;
  const rule = ([left, middle, right]) => left + widths.map((width) => '─'.repeat(width + 2)).join(middle) + right;
  return [rule('┌┬┐'), line(head), rule('├┼┤'), ...cells.map(line), rule('└┴┘')].join('\n');
}

function newConsole() {
  const [counts, timers] = [new Map(), new Map()];
  let indent = '';
  const printer =
    (stream) =>
    (...values) => {
      const text = values.length === 1 && typeof values[0] === 'string' ? values[0] : format(...values);
      write(stream, `${indent ? indent + text.replaceAll('\n', `\n${indent}`) : text}\n`);
    };
  const [log, error] = [printer('stdout'), printer('stderr')];
  const group = (...label) => void (label.length && log(...label), (indent += '  '));
  const timeLog = (label = 'default', ...more) =>
    log(`${label}: ${(performance.now() - timers.get(label)).toFixed(3)}ms`, ...more);
  return {
    ...{ log, info: log, debug: log, dirxml: log, error, warn: error, group, groupCollapsed: group, timeLog },
    groupEnd: () => void (indent = indent.slice(2)),
    dir: (value, options) => log(inspect(value, options)),
    table: (data, columns) => log(typeof data === 'object' && data !== null ? tableOf(data, columns) : data),
    trace: (...values) => error(`Trace: ${format(...values)}`),
    assert: (holds, ...why) => void (holds || error(`Assertion failed${why.length ? `: ${format(...why)}` : ''}`)),
    count: (label = 'default') => log(`${label}: ${counts.set(label, (counts.get(label) ?? 0) + 1).get(label)}`),
    countReset: (label = 'default') => void counts.delete(label),
    time: (label = 'default') => void timers.set(label, performance.now()),
    timeEnd: (label) => timeLog(label),
    clear() {},
  };
}

export function defineOn(target, values) {
  for (const [name, value] of Object.entries(values)) {
    Object.defineProperty(target, name, { value, writable: true, enumerable: true, configurable: true });
  }
}

export function installOutput() {
  defineOn(globalThis, { console: newConsole(), process });
  defineOn(process, {
    stdout: streamOf('stdout', 1),
    stderr: streamOf('stderr', 2),
    argv: ['node', 'script'],
    exit(status = process.exitCode ?? 0) {
      checkRunning();
      announceExit(Number(status));
      Object.assign(exit, { thrown: new Error(`The script exited with status ${status}`), status: Number(status) });
      throw exit.thrown;
    },
  });
}
