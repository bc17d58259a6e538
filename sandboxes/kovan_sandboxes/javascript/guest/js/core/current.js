// The task that this instance runs. An instance runs only one, so nothing here is ever reset.
export const current = {
  settings: undefined,
  policy: undefined,
  // The item that the `$` names describe, and the run that `$node` reads (`undefined` for the last).
  index: 0,
  run: undefined,
  // What is made anew for each item, by name. `moveTo` drops it.
  memo: undefined,
  startedAt: undefined,
  json: undefined,
  // How code gets its data: 'once' for all items, 'renewed' for each item, or 'shared' by a program.
  copies: 'once',
};

const startHooks = [];

export function onTaskStart(hook) {
  startHooks.push(hook);
}

export function startTask(settings, policy) {
  current.settings = settings;
  current.policy = policy;
  for (const hook of startHooks) hook();
}

/** What `make` gives, made once for each item at `place`. */
export function forThisItem(place, name, make) {
  const memo = (place.memo ??= new Map());
  let made = memo.get(name);
  if (made === undefined) memo.set(name, (made = make(place)));
  return made;
}
