// The Function and Function Item nodes. Gives one outcome for each run of the code; the engine checks them.

import { namesFor } from 'kit/expressions/js/variables.js';

const READS_INPUT = /\$(json|data|input|item|binary|thisItem)/;

export default async function ({ parameters, perItem, continueOnFail }, task) {
  task.installGlobals();
  const { helpers } = globalThis;
  const code = parameters.functionCode;
  // The code changes its own items, and the `$` names must go on showing the input.
  const items = READS_INPUT.test(code) ? JSON.parse(JSON.stringify(task.items)) : task.items;
  items.forEach((item, index) => { item.index = index; });

  async function getFiles(item) {
    for (const [name, file] of Object.entries(item?.binary ?? {})) {
      file.data = (await helpers.getBinaryDataBuffer(item.index, name)).toString('base64');
    }
    return item.binary;
  }

  async function setFiles(item, files) {
    if (!item || !files) throw new Error('setBinaryDataAsync was called without its item or its data.');
    for (const [name, file] of Object.entries(files)) {
      files[name] = await helpers.setBinaryDataBuffer(file, Buffer.from(file.data, 'base64'));
    }
    item.binary = files;
  }

  let body;
  async function attempt(names) {
    try {
      for (const [name, value] of Object.entries(names)) {
        Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
      }
      body ??= task.compile(code);
      return { value: await body.call(globalThis) };
    } catch (error) {
      const { message, lineNumber } = task.describeError(error);
      return { error: { message: message.replace(/ \[line \d+\]$/, ''), line: lineNumber } };
    }
  }

  // These two are refused in a Code node, and work here.
  helpers.returnJsonArray = (rows) => [rows].flat().map((row) => (row?.json ? { ...row } : { json: row }));
  if (code.includes('$evaluateExpression')) {
    Object.defineProperty(globalThis, '$evaluateExpression', { value: namesFor(task, {}).$evaluateExpression });
  }
  globalThis.getWorkflowStaticData = globalThis.$getWorkflowStaticData;
  globalThis.getNodeParameter = (name, _, fallback) => parameters[name] ?? fallback;
  if (!perItem) return [await attempt({ items, getBinaryDataAsync: getFiles, setBinaryDataAsync: setFiles })];

  let current;
  globalThis.getBinaryData = () => current.binary;
  globalThis.setBinaryData = async (files) => { current.binary = files; };
  globalThis.getBinaryDataAsync = () => getFiles(current);
  globalThis.setBinaryDataAsync = (files) => setFiles(current, files);
  const outcomes = [];
  const shared = new Set(Object.keys(globalThis));
  for (current of items) {
    task.moveTo(outcomes.length);
    const outcome = await attempt({ item: current.json });
    // In n8n each item has globals of its own.
    for (const name of Object.keys(globalThis)) if (!shared.has(name)) delete globalThis[name];
    outcome.binary = current.binary;
    outcomes.push(outcome);
    if (outcome.error && !continueOnFail) break;
  }
  return outcomes;
}
