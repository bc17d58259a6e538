// Turns the text of an ES module into the body of an async function that returns its last expression.
//
// Neither runtime gives a module's last value, nor lets a later module see its variables. No edit here adds or removes
// a line break, so an error's line is the author's.
import { parse } from 'acorn';

// The body's parameters. `import(...).catch(AT_LINE(3))` tells on which line a moved import stood, and
// `.then(EXPORTED(name, specifier))` takes one export, in a list, since it may be a promise. `META` is `import.meta`.
const [AT_LINE, EXPORTED, META] = ['__importedAtLine', '__exported', '__importMeta'];
export const PARAMETERS = [AT_LINE, EXPORTED, META];

const OPTIONS = { ecmaVersion: 'latest', sourceType: 'module', allowReturnOutsideFunction: true };
const LINE_BREAK = /\r\n?|[\n\u2028\u2029]/g;

const lineBreaksIn = (text) => text.match(LINE_BREAK) ?? [];

function namesIn(pattern) {
  if (!pattern) return [];
  if (pattern.type === 'Identifier') return [pattern.name];
  const parts = pattern.properties ?? pattern.elements ?? [pattern.value ?? pattern.left ?? pattern.argument];
  return parts.flatMap(namesIn);
}

function* importMetasIn(root) {
  for (const waiting = [root]; waiting.length; ) {
    const node = waiting.pop();
    if (node.type === 'MetaProperty' && node.meta.name === 'import') yield node;
    for (const child of Object.values(node).flat()) if (child?.type) waiting.push(child);
  }
}

class Rewriter {
  opening = '';
  globals = [];
  #edits = [];

  constructor(source, keepsNames) {
    this.source = source;
    this.keepsNames = keepsNames;
  }

  replace(start, end, text) {
    this.#edits.push([start, end, text + lineBreaksIn(this.source.slice(start, end)).join('')]);
  }

  statement(node, isLast) {
    if (node.type === 'ImportDeclaration') this.#import(node);
    else if (node.type.startsWith('Export')) this.#export(node);
    else if (node.type === 'ExpressionStatement' && isLast) this.#enclose(node, node.start, ';return (');
    else if (this.keepsNames) this.#declareGlobally(node);
  }

  body() {
    let [text, at] = [`'use strict';${this.opening}`, 0];
    for (const [start, end, replacement] of this.#edits.sort(([first], [second]) => first - second)) {
      text += this.source.slice(at, start) + replacement;
      at = end;
    }
    return text + this.source.slice(at);
  }

  /** Puts the statement, from `start` on, in the bracket that `before` opens. */
  #enclose(node, start, before, inside = () => {}) {
    this.replace(node.start, start, before);
    inside();
    this.replace(this.source[node.end - 1] === ';' ? node.end - 1 : node.end, node.end, ');');
  }

  /** Imports go first, wherever they stand. */
  #import({ start, end, source, specifiers, attributes = [] }) {
    const keyOf = ({ name, value }) => name ?? value;
    const options = { with: Object.fromEntries(attributes.map(({ key, value }) => [keyOf(key), value.value])) };
    const line = lineBreaksIn(this.source.slice(0, start)).length + 1;
    const loading = (then = '') =>
      `await import(${source.raw}, ${JSON.stringify(options)})${then}.catch(${AT_LINE}(${line}))`;
    for (const { type, local, imported } of specifiers) {
      const member = JSON.stringify(imported ? keyOf(imported) : 'default');
      const value = loading(type === 'ImportNamespaceSpecifier' ? '' : `.then(${EXPORTED}(${member}, ${source.raw}))`);
      const target = type === 'ImportNamespaceSpecifier' ? local.name : `[${local.name}]`;
      this.opening += `${this.keepsNames ? '' : 'const '}${target} = ${value};`;
      if (this.keepsNames) this.globals.push(local.name);
    }
    if (!specifiers.length) this.opening += `${loading()};`;
    this.replace(start, end, ';');
  }

  /** Nothing imports a script, so an export is only its declaration. */
  #export(node) {
    const { declaration } = node;
    if (!declaration) return this.replace(node.start, node.end, ';');
    if (!(declaration.type.endsWith('Declaration') && (declaration.id || declaration.declarations))) {
      const keywords = /^export\s+default/.exec(this.source.slice(node.start, declaration.start));
      return this.#enclose(node, keywords ? node.start + keywords[0].length : declaration.start, ';void (');
    }
    this.replace(node.start, declaration.start, ';');
    this.statement(declaration, false);
  }

  /** As at a prompt, a later step may declare the same name again. */
  #declareGlobally(node) {
    if (node.type === 'FunctionDeclaration') {
      // Under its own name it would hide the global, and this step's functions would never see a later declaration.
      const [{ name, start, end }, hidden] = [node.id, `${node.id.name}$declared`];
      this.globals.push(name);
      this.replace(start, end, hidden);
      this.opening += `${name} = ({}).constructor.defineProperty(${hidden}, 'name', { value: '${name}' });`;
    } else if (node.type === 'ClassDeclaration') {
      this.globals.push(node.id.name);
      this.#enclose(node, node.start, `;void (${node.id.name} = `);
    } else if (node.type === 'VariableDeclaration' && !node.kind.endsWith('using')) {
      this.globals.push(...node.declarations.flatMap(({ id }) => namesIn(id)));
      const empty = node.declarations.filter(({ init }) => !init && node.kind === 'let');
      const reset = () => empty.forEach(({ end }) => this.replace(end, end, ' = undefined'));
      this.#enclose(node, node.start + node.kind.length, ';void (', reset);
    }
  }
}

/** With `keepsNames`, top-level declarations become assignments to `globals`, which the caller must define. */
export function functionBodyOf(text, keepsNames) {
  const source = text.replace(/^\uFEFF/, '').replace(/^#!/, '//');
  const program = parse(source, OPTIONS);
  const statements = program.body.filter(({ type }) => type !== 'EmptyStatement');
  const rewriter = new Rewriter(source, keepsNames);
  for (const node of statements) rewriter.statement(node, node === statements.at(-1));
  if (source.includes('meta')) for (const { start, end } of importMetasIn(program)) rewriter.replace(start, end, META);
  return { body: rewriter.body(), globals: rewriter.globals };
}
