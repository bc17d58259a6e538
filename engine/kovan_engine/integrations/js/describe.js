// Lists a package's node and credential types, in the shape that `model/packages.py` reads.
import { existsSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';

import { instantiate, pathIn } from './installed.js';

export function describePackage({ name }) {
  const read = (file) => JSON.parse(readFileSync(pathIn(name, file), 'utf8'));
  const problems = [];

  // n8n's own packages ship their descriptions. Loading their 900 classes instead would take a quarter of a minute.
  function shipped(kind) {
    const known = read(`dist/known/${kind}.json`);
    return read(`dist/types/${kind}.json`)
      .filter((description) => known[description.name])
      .map((description) => {
        const { sourcePath: file, className } = known[description.name];
        return [{ package: name, file, className }, description];
      });
  }

  function loaded(kind) {
    return (read('package.json').n8n?.[kind] ?? []).flatMap((file) => {
      const place = { package: name, file, className: basename(file).split('.')[0] };
      try {
        const type = instantiate(place);
        const versions = type.nodeVersions ? Object.values(type.nodeVersions) : [type];
        return [...new Set(versions)].map((each) => [place, each.description ?? each, each]);
      } catch (error) {
        problems.push(`${file} cannot be loaded: ${String(error?.message).split('\n')[0]}`);
        return [];
      }
    });
  }

  const isShipped = (kind) => ['known', 'types'].every((part) => existsSync(pathIn(name, `dist/${part}/${kind}.json`)));
  const found = (kind) => (isShipped(kind) ? shipped(kind) : loaded(kind));
  return {
    nodes: found('nodes').map((each) => nodeEntry(...each)),
    credentials: found('credentials').map((each) => credentialEntry(...each)),
    problems,
  };
}

function credentialEntry(place, { name, extends: parents, properties = [] }) {
  const passwords = properties.filter((each) => each.typeOptions?.password).map((each) => each.name);
  return { place, name, extends: parents, passwords };
}

const kindOf = (port) => port.type ?? port;

function nodeEntry(place, description, type) {
  const { name, version, inputs, outputs, webhooks = [] } = description;
  const starts = webhooks.some((webhook) => !webhook.restartWebhook);
  const hasNoInput = Array.isArray(inputs) && !inputs.some((input) => kindOf(input) === 'main');
  const hasMainOutput = !Array.isArray(outputs) || outputs.some((output) => kindOf(output) === 'main');
  const isTrigger = description.group?.includes('trigger') && (hasNoInput || starts) && hasMainOutput;
  let trigger = isTrigger || type?.poll || type?.trigger ? 'stream' : null;
  if (trigger && description.polling) trigger = 'poll';
  else if (trigger && starts) trigger = 'webhook';
  return {
    place,
    name,
    versions: [version].flat(),
    trigger,
    webhooks,
    usableAsTool: Boolean(description.usableAsTool),
  };
}
