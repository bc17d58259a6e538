// Reads the code of one `{{ }}`, without running it: what it needs, and its text with the extension calls spelt out.
import { parse } from 'acorn';

import { METHOD_NAMES } from './methods/index.js';

const WRITING_WORDS = new Set(
  `copyWithin fill pop push shift sort splice unshift assign defineProperty defineProperties freeze seal
   preventExtensions setPrototypeOf __defineGetter__ __defineSetter__ call apply bind`.split(/\s+/),
);
const WRITES_TO_DATE = /^set[A-Z]/;
// A list that one of these has just made belongs to no item, so `text.split('/').pop()` writes to nothing.
const MAKES_LIST = new Set('concat filter flat flatMap keys map match pluck slice split unique'.split(' '));

/**
 * Gives null for a syntax error, else `{source, names, reads, writes}`: the names that the code mentions, the paths
 * in `$json` below which it may look, and whether it might write to its data.
 */
export function prepare(code) {
  const text = code.trimStart().startsWith('{') ? `(${code})` : code;
  try {
    const [statement] = parse(text, { ecmaVersion: 'latest', preserveParens: true }).body;
    if (statement?.type !== 'ExpressionStatement') return null;
    return { source: new Writer(text).write(statement.expression), ...survey(statement.expression) };
  } catch (error) {
    if (error instanceof SyntaxError) return null;
    throw error;
  }
}

const childrenOf = (node) =>
  Object.values(node)
    .flat()
    .filter((child) => typeof child?.type === 'string')
    .sort((left, right) => left.start - right.start);

const isMember = (node) => node?.type === 'MemberExpression';
const isCall = (node) => node?.type === 'CallExpression';
const isExtension = (node) => isMember(node) && !node.computed && METHOD_NAMES.has(node.property.name);
const below = (link) => (isMember(link) ? link.object : isCall(link) ? link.callee : undefined);

function keyOf(member) {
  if (!member.computed) return member.property.name;
  return ['string', 'number'].includes(typeof member.property.value) ? String(member.property.value) : undefined;
}

function survey(root) {
  const names = new Set();
  const reads = [];
  let writes = false;
  const ancestors = [];
  (function visit(node) {
    const parent = ancestors.at(-1);
    const isKey = !parent?.computed && (parent?.property === node || (parent?.key === node && parent.value !== node));
    if (node.type === 'Identifier' && (!isKey || parent.shorthand)) {
      names.add(node.name);
      if (node.name === '$json') reads.push(pathFrom(node, ancestors));
    }
    // Another node's parameter may be a template, which can read anything.
    if (isMember(node) && keyOf(node) === 'parameter') names.add('$parameter');
    writes ||= mayWrite(node, parent);
    ancestors.push(node);
    childrenOf(node).forEach(visit);
    ancestors.pop();
  })(root);
  return { names: [...names], reads, writes };
}

function pathFrom(start, ancestors) {
  const path = [];
  let node = start;
  for (const parent of ancestors.toReversed()) {
    if (parent.object === node && isMember(parent) && keyOf(parent) !== undefined) path.push(keyOf(parent));
    // A method gets the whole of the value that it is called on.
    else if (parent.callee === node || parent.tag === node) return path.slice(0, -1);
    else if (parent.type !== 'ParenthesizedExpression' && parent.type !== 'ChainExpression') break;
    node = parent;
  }
  return path;
}

function mayWrite(node, parent) {
  if (node.type === 'AssignmentExpression') return node.left.type !== 'Identifier';
  if (node.type === 'UpdateExpression' || node.operator === 'delete') return node.argument.type !== 'Identifier';
  if (node.type === 'ForOfStatement' || node.type === 'ForInStatement') return node.left.type !== 'VariableDeclaration';
  if (isCall(node)) return isMember(node.callee) && node.callee.computed;
  const word = node.name ?? node.value;
  if (typeof word !== 'string' || !(WRITING_WORDS.has(word) || WRITES_TO_DATE.test(word))) return false;
  const maker = parent?.property === node && isCall(parent.object) && parent.object.callee;
  return !(isMember(maker) && MAKES_LIST.has(keyOf(maker)));
}

/** Copies the code, but for `$if` and calls of extension methods, which must also reach null and undefined. */
class Writer {
  written = new Map();

  constructor(text) {
    this.text = text;
  }

  write(node) {
    if (this.written.has(node)) return this.written.get(node);
    if (node.type === 'TemplateElement') return asReprinted(node);
    // n8n takes a template literal on the line after `return` for its value, and workflows rely on that.
    if (node.type === 'ReturnStatement' && /^return\s*\n\s*`/.test(this.text.slice(node.start))) return 'return 0,';
    if (node.type === 'ChainExpression' && hasExtension(node.expression)) return this.chain(node.expression);
    if (isCall(node) && isExtension(node.callee) && !node.optional) {
      return `$$call(${this.write(node.callee.object)},"${node.callee.property.name}",[${this.all(node.arguments)}])`;
    }
    if (isCall(node) && node.callee.name === '$if' && node.arguments.every(({ type }) => type !== 'SpreadElement')) {
      const [test, yes, no = 'false'] = this.all(node.arguments);
      if (!yes) throw new SyntaxError('$if needs a test and a value');
      return `((${test})?(${yes}):(${no}))`;
    }
    let text = '';
    let position = node.start;
    for (const child of childrenOf(node)) {
      if (child.start < position) continue; // the key and the value of `{a}` are the same text
      text += this.text.slice(position, child.start) + this.write(child);
      position = child.end;
    }
    return text + this.text.slice(position, node.end);
  }

  all(nodes) {
    return nodes.map((node) => this.write(node));
  }

  // A call of `$$call` would end a chain, so the last `?.` in it becomes a test around all that follows.
  chain(top, isCallee = false) {
    let link = top;
    while (link && !link.optional) link = below(link);
    const finish = () => (isCallee && isMember(top) ? this.bound(top) : this.write(top));
    if (!link) return finish();
    const base = this.chain(below(link), isCall(link));
    this.written.set(below(link), '$$held');
    return `(($$held=${base})==null?undefined:${finish()})`;
  }

  bound(member) {
    const key = member.computed ? this.write(member.property) : `"${member.property.name}"`;
    return `$$method(${this.write(member.object)},${key})`;
  }
}

// n8n prints a stretch of a template literal anew if it holds a line break. That turns the tabs that indent a line into
// spaces, and puts a space before `${` unless a space or punctuation is there. Workflows' texts have both.
function asReprinted({ value: { raw, cooked }, tail }) {
  if (!cooked?.includes('\n')) return raw;
  const width = (indent) => [...indent].reduce((sum, blank) => sum + (blank === '\t' ? 4 - (sum % 4) : 1), 0);
  const text = raw.replace(/(?<=\n)[ \t]+/g, (indent) => ' '.repeat(width(indent)));
  return !tail && /[\w$\n]$/.test(text) ? `${text} ` : text;
}

function hasExtension(link) {
  return link !== undefined && ((isCall(link) && isExtension(link.callee)) || hasExtension(below(link)));
}
