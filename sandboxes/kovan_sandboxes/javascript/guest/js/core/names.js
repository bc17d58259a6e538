// Every `$` name. Each is a getter, so a task pays only for those that it reads.
import { DateTime, Duration, Interval, Settings } from 'luxon';

import { current, forThisItem } from './current.js';
import { environment, evaluateExpression, fromAI, search } from './data/functions.js';
import { viewAt } from './data/input.js';
import { descriptorsOf, inputFrom, itemsFrom, nodeFinderFrom, positionsFrom } from './data/nodes.js';
import { customData, getWorkflowStaticData } from './data/stored.js';
import { ask, facts, givesBareJson, recall, workflowSettings } from './data/view.js';

let isZoneSet = false;

function inWorkflowZone(luxonClass) {
  if (!isZoneSet) Settings.defaultZone = workflowSettings().timezone ?? current.policy.timezone;
  isZoneSet = true;
  return luxonClass;
}

const makeNow = () => inWorkflowZone(DateTime).fromMillis(current.startedAt ?? Date.now());
const now = () => forThisItem(current, '$now', makeNow);
const makeToday = () => now().startOf('day');
const parameters = () => recall('node', facts().node.name).parameters;

let execution;

/** The names as seen from `place`, which is `current` or what `$item(index, run)` asks for. */
function namesFrom(place) {
  const input = inputFrom(place);
  const findNode = nodeFinderFrom(place);
  const positions = positionsFrom(place);
  const item = () => viewAt(place, place.index);
  const items = (name, output, run) => itemsFrom(place, name, output, run);
  const otherItem = (index, run) => namesFrom({ index: Number(index), run, memo: undefined });
  const json = () => place.json ?? viewAt(place, place.index)?.json;
  const getters = {
    $: () => findNode,
    $input: () => input,
    $json: json,
    $data: json,
    $binary: () => descriptorsOf(item()),
    $thisItem: item,
    $node: () => positions,
    $items: () => items,
    $item: () => (givesBareJson() ? json() : otherItem),
    $itemIndex: () => place.index,
    $position: () => place.index,
    $thisItemIndex: () => place.index,
  };
  return withGetters(Object.create(common), getters);
}

function withGetters(target, getters) {
  for (const name of Object.keys(getters))
    Object.defineProperty(target, name, { get: getters[name], enumerable: true, configurable: true });
  return target;
}

const common = withGetters(
  {
    $jmespath: search,
    $jmesPath: search,
    $fromAI: fromAI,
    $fromAi: fromAI,
    $fromai: fromAI,
    $evaluateExpression: evaluateExpression,
    $getWorkflowStaticData: getWorkflowStaticData,
    $getPairedItem: (name, source, pairedItem) => ask('walk', name, source, pairedItem),
    $env: environment,
    $secrets: undefined,
    $tool: undefined,
    $agentInfo: undefined,
  },
  {
    DateTime: () => inWorkflowZone(DateTime),
    Duration: () => inWorkflowZone(Duration),
    Interval: () => inWorkflowZone(Interval),
    $now: now,
    $today: () => forThisItem(current, '$today', makeToday),
    $prevNode: () => facts().prevNode ?? {},
    $workflow: () => facts().workflow,
    $execution: () => (execution ??= { ...facts().execution, customData }),
    $executionId: () => facts().execution.id,
    $resumeWebhookUrl: () => facts().execution.resumeUrl,
    $evaluation: () => (facts().evaluationRunId ? { runId: facts().evaluationRunId } : undefined),
    $vars: () => recall('vars'),
    $self: () => recall('self'),
    $parameter: parameters,
    $rawParameter: parameters,
    $runIndex: () => facts().runIndex,
    $thisRunIndex: () => facts().runIndex,
    $mode: () => facts().mode,
    $nodeId: () => facts().node.id ?? undefined,
    $nodeVersion: () => facts().node.typeVersion,
    $webhookId: () => facts().node.webhookId ?? undefined,
  },
);

// One flat object, so that its users need not know that some names are inherited.
export const names = Object.defineProperties(
  {},
  { ...Object.getOwnPropertyDescriptors(common), ...Object.getOwnPropertyDescriptors(namesFrom(current)) },
);
