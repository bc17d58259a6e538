// Expressions come from two authors. The engine evaluates a workflow's, and they are only looked up here.
// Those in a package's descriptions, such as `={{$credentials.apiKey}}`, are its own code, and n8n's library runs them.
import { libraryOfN8n, n8n } from './installed.js';

export const isTemplate = (value) => typeof value === 'string' && value.startsWith('=');
const isPlain = (value) => Array.isArray(value) || (value && Object.getPrototypeOf(value) === Object.prototype);
const USES_TOOL_INPUT = /\$fromai|\$tool\b/i;

/** A copy of `value`, with `replace` applied to each template in it. */
export function mapTemplates(value, replace, isNested = false) {
  if (isTemplate(value)) return replace(value, isNested);
  if (typeof value !== 'object' || !isPlain(value)) return value;
  if (Array.isArray(value)) return value.map((inner) => mapTemplates(inner, replace, true));
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, mapTemplates(inner, replace, true)]));
}

export function templatesIn(value) {
  const found = new Set();
  mapTemplates(value, (template) => found.add(template));
  return found;
}

/** The values of one node's templates. `integrations/templates.py` writes the columns, with a cell for each item. */
export class Templates {
  #link;
  #member;
  #columns;
  #toolInput;

  constructor(link, member, toolInput) {
    this.#link = link;
    this.#member = member;
    this.#toolInput = toolInput;
    const given = Object.entries(member.columns ?? {});
    this.#columns = new Map(toolInput ? given.filter(([template]) => !USES_TOOL_INPUT.test(template)) : given);
  }

  /** Inside an object or a list, a node expects a date and time as text. */
  fill(value, index) {
    return mapTemplates(value, (template, isNested) => {
      const result = this.valueOf(template, index);
      return isNested && result?.isLuxonDateTime ? result.toString() : result;
    });
  }

  valueOf(template, index) {
    if (!template.includes('{{')) return template.slice(1);
    if (!this.#columns.has(template)) this.#columns.set(template, this.#ask(template, {}));
    return cellOf(this.#columns.get(template), index);
  }

  /** With further names, such as `$response`. */
  valueWith(template, index, variables) {
    return cellOf(this.#ask(template, variables, index), 0);
  }

  #ask(template, variables, index) {
    const all = this.#toolInput ? { ...variables, $fromAI: this.#toolInput } : variables;
    return this.#link.callSync('evaluate', [this.#member.node.name, template, all, index ?? null]);
  }
}

function cellOf({ values, notes }, index) {
  const position = values.length === 1 ? 0 : index;
  const [kind, ...facts] = notes[position] ?? [];
  const value = values[position];
  switch (kind) {
    case undefined:
      return typeof value === 'object' ? structuredClone(value) : value; // nodes change what they are given
    case 'undefined':
      return undefined;
    case 'number':
      return Number(facts[0]);
    case 'Date':
      return new Date(value);
    case 'DateTime':
      return libraryOfN8n('luxon').DateTime.fromISO(value, { setZone: !facts[0]?.zone, ...facts[0] });
    case 'Duration':
      return libraryOfN8n('luxon').Duration.fromISO(value);
    default:
      throw new (n8n().ExpressionError)(facts[0], { description: facts[1] ?? undefined, itemIndex: index });
  }
}

/** n8n's library evaluates an expression only as a part of some workflow. */
export function oneNodeWorkflow(node, type, timezone) {
  const nodeTypes = { getByNameAndVersion: () => type };
  return new (n8n().Workflow)({ nodes: [{ ...node }], connections: {}, active: false, nodeTypes, settings: { timezone } });
}

const NO_NODE = { name: 'Credential', type: 'none', typeVersion: 1, position: [0, 0], parameters: {} };
let emptyWorkflow;

/** Evaluates a credential type's own expressions. */
export function evaluateOwn(value, names, self = {}) {
  if (!templatesIn(value).size) return value;
  emptyWorkflow ??= oneNodeWorkflow(NO_NODE, { description: { properties: [] } });
  const { expression } = emptyWorkflow;
  return expression.getParameterValue(value, null, 0, 0, NO_NODE.name, [], 'internal', names, undefined, false, self);
}
