// XML to JSON and back.
import { Builder, Parser } from 'xml2js';
import { fail, forEachJob } from 'kit/jobs.js';

const RESERVED = new Set(['__proto__', 'constructor', 'prototype']);
const renameReserved = [(name) => (RESERVED.has(name) ? `sanitized_${name}` : name)];

function parse(text, options) {
  const renaming = { tagNameProcessors: renameReserved, attrNameProcessors: renameReserved };
  let outcome;
  // It calls back before it returns, and may do so again for text after the root.
  new Parser({ mergeAttrs: true, explicitArray: false, ...options, ...renaming }).parseString(text, (error, value) => {
    outcome ??= { error, value };
  });
  if (outcome?.error) throw outcome.error;
  return outcome?.value ?? fail('The text holds no XML element');
}

export default forEachJob(({ mode, source, options }) =>
  mode === 'xmlToJson' ? parse(source, options) : new Builder(options).buildObject(source),
);
