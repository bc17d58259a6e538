// Loads code from the operator's folder. No other file here knows how n8n lays out its packages.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { compileFunction } from 'node:vm';

const CONTEXTS = 'node-execution-context';
// The rules that we call, by their files in n8n-core. Its index would load all of n8n's engine, at 50 MiB more.
const CORE_RULES = {
  RoutingNode: 'routing-node',
  createNodeAsTool: `${CONTEXTS}/utils/create-node-as-tool`,
  detectBinaryEncoding: `${CONTEXTS}/utils/binary-helper-functions`,
  constructExecutionMetaData: `${CONTEXTS}/utils/construct-execution-metadata`,
  copyInputItems: `${CONTEXTS}/utils/copy-input-items`,
  ensureType: `${CONTEXTS}/utils/ensure-type`,
  extractValue: `${CONTEXTS}/utils/extract-value`,
  normalizeItems: `${CONTEXTS}/utils/normalize-items`,
  requestWithAuthenticationPaginated: `${CONTEXTS}/utils/request-helpers/pagination`,
  returnJsonArray: `${CONTEXTS}/utils/return-json-array`,
  validateValueAgainstSchema: `${CONTEXTS}/utils/validate-value-against-schema`,
};

const HTTP_REQUEST_RULES = 'n8n-nodes-base/dist/nodes/HttpRequest/GenericFunctions.js';

let modules, load;
const rules = new Map();

export function useFolder(folder) {
  modules ??= join(folder, 'node_modules');
  load ??= createRequire(join(folder, 'index.js'));
}

export const pathIn = (packageName, file) => join(modules, packageName, file);

function resolve(name, owner) {
  try {
    return load.resolve(name);
  } catch {
    throw new Error(`${name} is missing from ${modules}. Run \`kovan integrations add ${owner}\`.`);
  }
}

let workflowPackage;

/** The exports of n8n-workflow. */
export const n8n = () => (workflowPackage ??= load(resolve('n8n-workflow', 'n8n-workflow')));

/** A library that n8n-workflow depends on, in its version. */
export const libraryOfN8n = (name) => createRequire(resolve('n8n-workflow', 'n8n-workflow'))(name);

let loadForAi;

/** A library or a file of n8n's AI package, as its own nodes get it. */
export const libraryOfAi = (name) => (loadForAi ??= createRequire(pathIn('@n8n/n8n-nodes-langchain', 'package.json')))(name);

/** One export of n8n-core. `imports` stand in for some of those that its file makes. */
export function coreRule(name, imports) {
  if (!rules.has(name)) {
    const file = resolve(`n8n-core/dist/execution-engine/${CORE_RULES[name]}.js`, 'n8n-core');
    rules.set(name, (imports ? loadWith(file, imports) : load(file))[name]);
  }
  return rules.get(name);
}

/** How n8n's HTTP Request node sends the tokens of one of n8n's own OAuth2 types. */
export const oauth2OptionsOf = (type) => load(resolve(HTTP_REQUEST_RULES, 'n8n-nodes-base')).getOAuth2AdditionalParameters(type);

/** How n8n describes a tool's zod schema to an MCP client. */
export const jsonSchemaOf = (schema) =>
  load(resolve('@n8n/ai-utilities/json-schema', '@n8n/n8n-nodes-langchain')).zodToDraft202012(schema, { removeAdditionalStrategy: 'strict' });

/** The exports from which models get their pools of connections, if a node has loaded them. */
export const makerOfModelPools = () => load.cache[pathIn('@n8n/ai-utilities', 'dist/cjs/utils/http-proxy-agent.js')]?.exports;

/** Replaces a function of n8n-core, if a node has loaded its file. */
export function replaceInCore(file, name, replacement) {
  const loaded = load.cache[pathIn('n8n-core', `dist/${file}.js`)];
  if (loaded) loaded.exports[name] = replacement;
}

function loadWith(file, imports) {
  const [module, usual] = [{ exports: {} }, createRequire(file)];
  const require = (name) => imports[name] ?? usual(name);
  const names = { module, exports: module.exports, require, __filename: file, __dirname: dirname(file) };
  compileFunction(readFileSync(file, 'utf8'), Object.keys(names), { filename: file })(...Object.values(names));
  return module.exports;
}

/** `place` is a catalog's `{package, file, className}`. */
export function instantiate(place) {
  if (place.package === '@n8n/n8n-nodes-langchain') deferAddon('sqlite3');
  const exported = load(pathIn(place.package, place.file))[place.className];
  if (typeof exported !== 'function') throw new Error(`${place.file} exports no class named ${place.className}.`);
  return new exported();
}

/** Its binary comes from an install script, which kovan never runs. Every agent imports it, and only one uses it. */
function deferAddon(name) {
  let file;
  try {
    load((file = load.resolve(name)));
  } catch {
    const refuse = () => {
      throw new Error(`This node needs ${name}, whose binary is not installed.`);
    };
    if (file) load.cache[file] = { id: file, loaded: true, exports: { verbose: refuse, Database: refuse } };
  }
}
