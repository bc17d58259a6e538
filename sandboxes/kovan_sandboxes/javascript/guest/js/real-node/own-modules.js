// Loads the modules among a script's own files: ES modules, CommonJS, TypeScript and JSON.
//
// Node's loaders would look for these files' packages in the scratch folder, and not ask the tenant's lists. So only
// paths are resolved here, and every other name is loaded as if the script had asked for it.
import { readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import vm from 'node:vm';

import { loadBundle } from './bundles.js';
import { moduleOf, requireModule } from './modules.js';

const RELATIVE = /^\.\.?(?:\/|$)/;
const ENDINGS = ['', '.js', '.ts', '.json', '/index.js', '/index.ts'];
const WRAPPER = ['exports', 'require', 'module', '__filename', '__dirname'];
// Without a telling extension, Node too takes a file for an ES module if it fails to compile as CommonJS in these ways.
const MODULE_SYNTAX = /import statement|token 'export'|import\.meta|await is only valid|has already been declared/;

let typescript;

export const stripTypes = (...given) => (typescript ??= loadBundle('typescript')).stripTypes(...given);

export class OwnModules {
  #folder;
  #importOther;
  #required = new Map(); // CommonJS and JSON, by file
  #imported = new Map();
  #linking = Promise.resolve();

  constructor(folder, importOther) {
    this.#folder = folder;
    this.#importOther = importOther;
  }

  require(name, from = this.#folder) {
    const file = this.#resolve(name, from);
    if (!file) return requireModule(name);
    const module = this.#required.get(file) ?? this.#runAsCommonJs(file);
    if (!module) throw failure(`${this.#nameOf(file)} is an ES module. Load it with import`, 'ERR_REQUIRE_ESM');
    return module.exports;
  }

  async import(name, attributes, from = this.#folder) {
    const file = this.#resolve(name, from);
    if (!file) return this.#importOther(name, undefined, attributes);
    const module = await this.#moduleAt(file);
    // Two imports may share a dependency, which Node cannot link for both at once.
    const linked = this.#linking.then(() => module.status === 'unlinked' && module.link(this.#link));
    this.#linking = linked.catch(() => {});
    await linked;
    await module.evaluate();
    return module;
  }

  #link = async (name, importer, { attributes }) => {
    const file = this.#resolve(name, path.dirname(path.join(this.#folder, importer.identifier)));
    if (file) return this.#moduleAt(file);
    const other = await this.#importOther(name, undefined, attributes);
    return other instanceof vm.Module ? other : moduleOf(other);
  };

  /** The file that `name` means, or nothing if that is no path into the folder. */
  #resolve(name, from) {
    if (typeof name !== 'string') return undefined;
    const given = name.startsWith('file:') ? fileURLToPath(name) : name;
    const base = path.resolve(from, given);
    const isPath = RELATIVE.test(given) || path.isAbsolute(given);
    if (!(isPath && `${base}/`.startsWith(`${this.#folder}/`))) return undefined;
    // TypeScript's imports name the file that it would compile to.
    const candidates = [...ENDINGS.map((ending) => base + ending), base.replace(/js$/, 'ts')];
    const file = candidates.find(isFile);
    if (!file) throw failure(`Cannot find module '${name}'. It is not among the script's files`, 'MODULE_NOT_FOUND');
    return file;
  }

  #moduleAt(file) {
    if (!this.#imported.has(file)) {
      const common = this.#required.get(file) ?? this.#runAsCommonJs(file);
      const module = common ? moduleOf({ ...common.exports, default: common.exports }) : this.#parseModule(file);
      this.#imported.set(file, module);
    }
    return this.#imported.get(file);
  }

  #parseModule(file) {
    const dirname = path.dirname(file);
    return new vm.SourceTextModule(sourceOf(file), {
      identifier: this.#nameOf(file),
      initializeImportMeta: (meta) => Object.assign(meta, { url: pathToFileURL(file).href, filename: file, dirname }),
      importModuleDynamically: (name, importer, attributes) => this.import(name, attributes, dirname),
    });
  }

  /** Gives its `module`, or nothing if it is an ES module. */
  #runAsCommonJs(file) {
    if (/\.m[jt]s$/.test(file)) return undefined;
    const [module, dirname, source] = [{ exports: {} }, path.dirname(file), sourceOf(file)];
    if (file.endsWith('.json')) return this.#required.set(file, { exports: JSON.parse(source) }).get(file);
    let run;
    try {
      const importModuleDynamically = (name, importer, attributes) => this.import(name, attributes, dirname);
      run = vm.compileFunction(source, WRAPPER, { filename: this.#nameOf(file), importModuleDynamically });
    } catch (error) {
      if (MODULE_SYNTAX.test(error.message) && !/\.c[jt]s$/.test(file)) return undefined;
      throw failure(`${error.message}, at ${error.stack.split('\n', 1)[0]}`, undefined, SyntaxError);
    }
    this.#required.set(file, module); // before it runs, so that a cycle ends
    try {
      run.call(module.exports, module.exports, (name) => this.require(name, dirname), module, file, dirname);
    } catch (error) {
      this.#required.delete(file);
      throw error;
    }
    return module;
  }

  #nameOf(file) {
    return `./${path.relative(this.#folder, file)}`;
  }
}

function isFile(file) {
  try {
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

function sourceOf(file) {
  const text = new TextDecoder().decode(readFileSync(file));
  return /\.[cm]?ts$/.test(file) ? stripTypes(text, false) : text;
}

const failure = (message, code, Kind = Error) => Object.assign(new Kind(message), { code });
