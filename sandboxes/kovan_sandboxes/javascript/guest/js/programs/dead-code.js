// Finds the parts of a Code node that cannot run, for `kovan check`. In doubt, a part can run.
import { full } from 'acorn-walk';

const ENDS_BLOCK = /^(Return|Throw|Break|Continue)Statement$/;
const FUNCTION = /^(Arrow)?FunctionExpression$/;

export const isInside = (node, parts) => parts.some((part) => part.start <= node.start && node.end <= part.end);

function afterExit(statements) {
  const exit = statements.findIndex((statement) => ENDS_BLOCK.test(statement.type));
  // A function is hoisted, so code above the exit can call it.
  return exit < 0 ? [] : statements.slice(exit + 1).filter((statement) => statement.type !== 'FunctionDeclaration');
}

export function deadParts(tree) {
  const dead = [];
  const names = [];
  let uncalled = [];
  full(tree, (node, _, kind) => {
    if (node.type === 'Program' || node.type === 'BlockStatement') dead.push(...afterExit(node.body));
    else if (node.type === 'IfStatement' && node.test.type === 'Literal') {
      dead.push(node.test.value ? node.alternate : node.consequent);
    } else if (node.type === 'FunctionDeclaration') uncalled.push([node.id.name, node.body]);
    else if (node.type === 'VariableDeclarator' && node.id.name && FUNCTION.test(node.init?.type)) {
      uncalled.push([node.id.name, node.init.body]);
    } else if (node.type === 'Identifier' && kind !== 'VariablePattern') names.push(node);
  });
  const parts = dead.filter(Boolean);
  const callable = new Set(['eval', ...uncalled.map(([name]) => name)]);
  const calls = names.filter((node) => callable.has(node.name) && !isInside(node, parts));
  for (let before = Infinity; uncalled.length < before; ) {
    before = uncalled.length;
    const bodies = uncalled.map(([, body]) => body);
    const called = new Set(calls.filter((node) => !isInside(node, bodies)).map((node) => node.name));
    uncalled = uncalled.filter(([name]) => !called.has(name) && !called.has('eval'));
  }
  return [...parts, ...uncalled.map(([, body]) => body)];
}

/** Whether `node` is all that a `try` tries, as in `try { lib = require('lib') } catch {}`. */
export function isOptional(node, ancestors) {
  const guard = ancestors.findLast((each) => each.type === 'TryStatement' && isInside(node, [each.block]));
  const rethrows = guard?.handler?.body.body.at(-1)?.type === 'ThrowStatement';
  if (!guard?.handler || rethrows || guard.block.body.length > 1) return false;
  const [{ expression, declarations }] = guard.block.body;
  return [expression, expression?.right, declarations?.[0].init].includes(node);
}
