// Tells a global such as `items` from a local of the same name. V8 does not say, so the code is parsed again.
import { parse } from 'acorn';
import { ancestor } from 'acorn-walk';

const isFunction = (node) => node.type.includes('Function');
const isBlock = (node) => /^(?:For|Block|Switch(?!Case)|Static)/.test(node.type);

/** The node within which the name in a pattern is declared, or undefined if the pattern only assigns to it. */
function scopeOf(ancestors) {
  const at = ancestors.findLastIndex((node) => !/Pattern$|^(?:Identifier|RestElement|VariableDeclarator)$/.test(node.type));
  const [owner, outer] = [ancestors[at], ancestors.slice(0, at)];
  if (owner.type === 'VariableDeclaration') return outer.findLast(owner.kind === 'var' ? isFunction : isBlock);
  if (/Declaration$/.test(owner.type) && owner.id === ancestors.at(-1)) return outer.findLast(isFunction);
  return isFunction(owner) || owner.type === 'CatchClause' ? owner : undefined;
}

/** It may say yes of code that names no `$` name, for which the answer changes nothing. */
export function usesGlobal(code, name) {
  const source = `(${code})`;
  if (!new RegExp(`(?<![\\w$])(?<![^.]\\.)${name}(?![\\w$])`).test(source)) return false;
  if (!/\$[\w(]/.test(source)) return true;
  const scopes = new Set();
  const uses = [];
  try {
    ancestor(parse(source, { ecmaVersion: 'latest' }), {
      Identifier: (node, ancestors) => node.name === name && uses.push([...ancestors]),
      VariablePattern: (node, ancestors) => node.name === name && scopes.add(scopeOf(ancestors)),
    });
  } catch {
    return true; // syntax that is newer than the parser
  }
  return uses.some((ancestors) => !ancestors.some((node) => scopes.has(node)));
}
