// Reads Code nodes for `kovan check`, without running them: what each loads, and which names it expects to exist.
import { parse } from 'acorn';
import { fullAncestor } from 'acorn-walk';
import { requireModule } from '../platform/index.js';
import { deadParts, isInside, isOptional } from './dead-code.js';
import { isOnlyInNode } from '../platform/node-errors.js';
import syntax from './syntax.js';

const PARSING = { ecmaVersion: 'latest', allowReturnOutsideFunction: true, allowAwaitOutsideFunction: true };
const OPEN_NAMESPACES = new Set(['globalThis', 'global', 'module']);
const STAND_IN = Symbol.for('kovan.unavailable');

function constantText(node) {
  if (node?.type === 'TemplateLiteral' && !node.expressions.length) return node.quasis[0].value.cooked;
  return typeof node?.value === 'string' ? node.value : null;
}

const memberName = ({ computed, property }) => (computed ? constantText(property) : property.name);
const isRequire = (node) => node?.type === 'CallExpression' && node.callee.name === 'require';

// Code that tests a name with `typeof` is ready for its absence, and `for (key in ...)` makes a global.
const isBinding = (node, parent) =>
  parent.operator === 'typeof' || parent.id === node || (parent.left === node && parent.type.startsWith('For'));

// Reading a missing member gives undefined. Only calling it, or going on from it, fails.
const isUsed = (node, parent) => (parent.callee === node || parent.object === node) && !parent.optional;

/** Scopes are not told apart: a name that is bound anywhere in the code counts as bound. */
function survey(source) {
  const found = { bound: new Set(['arguments']), modules: new Map(), names: [], tested: [], members: [], loads: [] };
  const tree = parse(source, PARSING);
  fullAncestor(tree, (node, _, ancestors, kind) => {
    const parent = ancestors.at(-2);
    if (node.type === 'Identifier') {
      if (kind === 'VariablePattern' || isBinding(node, parent)) found.bound.add(node.name);
      else found.names.push(node);
      if (parent.operator === 'typeof') found.tested.push(node);
    } else if (node.type === 'MemberExpression') {
      if (parent.left === node) found.bound.add(`.${memberName(node)}`);
      else if (isUsed(node, parent)) found.members.push(node);
    } else if (isRequire(node) || node.type === 'ImportExpression') {
      if (!isOptional(node, ancestors)) found.loads.push(node);
    } else if (node.type === 'VariableDeclarator' && node.id.name && isRequire(node.init)) {
      found.modules.set(node.id.name, constantText(node.init.arguments[0]));
    }
  });
  return { ...found, tree };
}

/** The name and the value of what a member is read from, if it is one of our modules or globals. */
function ownerOf(node, { bound, modules }, builtins) {
  const moduleName = isRequire(node) ? constantText(node.arguments[0]) : modules.get(node.name);
  if (builtins.includes(moduleName?.replace(/^node:/, ''))) return [moduleName, requireModule(moduleName)];
  const isGlobal = node.name && !bound.has(node.name) && !OPEN_NAMESPACES.has(node.name);
  return isGlobal && Object.hasOwn(globalThis, node.name) ? [node.name, globalThis[node.name]] : [];
}

function isHelpers(node, { bound }) {
  if (node.name === 'helpers') return !bound.has('helpers');
  return node.object?.type === 'ThisExpression' && memberName(node) === 'helpers';
}

function missingMember(node, found, { builtins, helpers }) {
  const name = memberName(node);
  if (name === null || found.bound.has(`.${name}`)) return null;
  if (isHelpers(node.object, found)) return helpers.includes(name) ? null : `helpers.${name}`;
  const [ownerName, owner] = ownerOf(node.object, found, builtins);
  if (owner?.[name]?.[STAND_IN]) found.standIns.add(`${ownerName}.${name}`);
  return owner && (owner[name] === undefined || owner[name]?.[STAND_IN]) ? `${ownerName}.${name}` : null;
}

function inspect(source, globals, args) {
  const found = { ...survey(source), standIns: new Set() };
  const lineOf = (node) => source.slice(0, node.start).split('\n').length;
  const missing = new Map();
  let dead; // most code has no finding, and is spared the search
  const isLive = (node) => !isInside(node, (dead ??= deadParts(found.tree)));
  const note = (name, node) => name && !missing.has(name) && isLive(node) && missing.set(name, lineOf(node));
  for (const node of found.names) if (!found.bound.has(node.name) && !globals.has(node.name)) note(node.name, node);
  for (const node of found.members) note(missingMember(node, found, args), node);
  const free = [...found.tested, ...found.names.filter((node) => !found.bound.has(node.name))];
  return {
    missing: [...missing].map(([name, line]) => [name, line, isOnlyInNode(name) || found.standIns.has(name)]),
    watched: free
      .filter((node) => args.watched.includes(node.name) && isLive(node))
      .map((node) => [node.name, lineOf(node)]),
    requires: found.loads.filter(isLive).map((node) => [constantText(node.source ?? node.arguments[0]), lineOf(node)]),
  };
}

/** `builtins` and `helpers` name the Node modules and the helpers that exist. Uses of `watched` globals are listed. */
export default function (args) {
  const { errors, globals } = syntax(args);
  const known = new Set(globals);
  known.delete('$evaluateExpression'); // in a Code node it only throws, as in n8n
  return args.sources.map((source, index) => {
    if (errors[index]) return { error: errors[index] };
    try {
      return inspect(source, known, args);
    } catch (error) {
      return { error: { message: error.message, line: error.loc?.line ?? null } };
    }
  });
}
