// The `$` names of an expression: those of a Code node, with the few that differ.
import { compile } from './compile.js';
import { fail } from './errors.js';
import { prepare } from './prepare.js';
import { asText } from './results.js';

// As in the engine's `templates.py`, which cuts up all templates but those that code makes while it runs.
const PART = /((?:\\\\|\\\{\{|(?!\{\{).)*)(?:\{\{((?:\\\\|\\\}\}|(?!\}\}).)*)(?:\}\}|$)|$)/gs;

const FROM_MODEL = ['$fromAI', '$fromAi', '$fromai'];
const own = (fields, key) => (fields && typeof fields === 'object' && Object.hasOwn(fields, key) ? fields[key] : undefined);

/** A tool's `$fromAI`, which looks a key up in the arguments that a model gave. */
const argumentOf = (given) => ({
  value: (key, description, type, fallback) => own(own(given, 'query'), key) ?? own(given, key) ?? fallback,
});

export function namesFor(task, variables) {
  const compiled = new Map();

  function evaluate(template, index) {
    if (typeof template !== 'string') return undefined;
    if (!compiled.has(template)) compiled.set(template, compileTemplate(template, names));
    if (index === undefined) return compiled.get(template)(names.$json);
    const home = names.$itemIndex;
    task.moveTo(index);
    try {
      return evaluate(template);
    } finally {
      task.moveTo(home);
    }
  }

  // A parameter that is itself a template is evaluated when it is read. Those nested deeper are not.
  function evaluated(parameters) {
    const index = names.$itemIndex; // a result may be read after the task has moved on
    const get = (all, key) => (all[key]?.[0] === '=' ? evaluate(all[key].slice(1), index) : all[key]);
    return new Proxy(parameters, { get });
  }

  const withParameters = (node, key) => (key === 'parameter' ? evaluated(node[key]) : node[key]);
  const nodes = (all, name) => all[name] && new Proxy(all[name], { get: withParameters });

  const names = Object.create(task.names, {
    $$nodeWithParameters: { get: () => new Proxy(task.names.$node, { get: nodes }) },
    ...Object.getOwnPropertyDescriptors(variables),
    ...Object.fromEntries(FROM_MODEL.filter((name) => name in variables).map((name) => [name, argumentOf(variables[name])])),
    $evaluateExpression: { value: evaluate },
    $getWorkflowStaticData: { value: undefined },
    $parameter: { get: () => evaluated(task.names.$parameter) },
  });
  return names;
}

function compileTemplate(template, names) {
  const texts = [];
  const codes = [];
  for (const [, text, code] of template.matchAll(PART)) {
    texts.push(code === undefined ? text : text.replaceAll('\\\\', '\\'));
    if (code === undefined) break;
    codes.push(prepare(code.replace('\\}}', '}}')) ?? fail('invalid syntax'));
  }
  const run = compile(codes, names);
  return (fields) => {
    const results = [];
    run(fields, results);
    if (codes.length === 1 && !texts[0] && !texts[1]) return results[0];
    return texts.map((text, at) => text + asText(results[at])).join('');
  };
}
