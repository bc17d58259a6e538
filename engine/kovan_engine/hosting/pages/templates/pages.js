// The served pages work without this. It follows a running execution, and changes the node without a jump.
// In a report it shows the pane that the address names.
'use strict';

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const main = document.querySelector('main');
const connection = byId('connection');
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
const asServed = new Map(all('[data-part]').map((part) => [part.id, part.innerHTML]));
let timer;
let latest = 0;

function showLocalTimes(root) {
  for (const time of all('time', root)) {
    time.title = time.textContent;
    time.textContent = dateFormat.format(new Date(time.dateTime));
  }
}

/** The address holds times in UTC, and the form shows them in the browser's zone. */
function useLocalTimeIn(input) {
  const served = new Date(`${input.defaultValue}Z`);
  if (input.defaultValue) input.defaultValue = new Date(served - served.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  input.form.addEventListener('formdata', ({ formData }) => input.value && formData.set(input.name, new Date(input.value).toISOString()));
}

function revealFailedItem() {
  for (const row of all('.pane:not([hidden]) tr.failed')) row.closest('.items').scrollTop = row.offsetTop - 80;
}

function revealChosenNode() {
  const drawing = byId('drawing');
  const node = drawing?.querySelector('[aria-current]')?.getBoundingClientRect();
  if (!node) return;
  const frame = drawing.getBoundingClientRect();
  if (node.left < frame.left || node.right > frame.right) drawing.scrollLeft += node.left - frame.left - (frame.width - node.width) / 2;
  if (node.top < frame.top || node.bottom > frame.bottom) drawing.scrollTop += node.top - frame.top - (frame.height - node.height) / 2;
}

function revealChoice(clicked) {
  revealFailedItem();
  revealChosenNode();
  const { top } = byId('details').getBoundingClientRect();
  // Someone who walks the drawing by keyboard must keep it in sight.
  if (clicked && (top < 0 || top > innerHeight - 120)) byId('details').scrollIntoView({ block: top < 0 ? 'start' : 'nearest' });
}

/** Swaps a part's content, and keeps the focus, what is scrolled and what is unfolded. */
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  const kept = [part, ...all('[id]', part)].map(({ id, scrollTop, scrollLeft, open, dataset }) => ({ id, scrollTop, scrollLeft, open, shows: dataset.shows }));
  asServed.set(part.id, fresh.innerHTML);
  showLocalTimes(fresh);
  part.replaceChildren(...fresh.childNodes);
  for (const { id, scrollTop, scrollLeft, open, shows } of kept) {
    const element = byId(id);
    if (open && element) element.open = true;
    if ((scrollTop || scrollLeft) && element && element.dataset.shows === shows) element.scrollTo(scrollLeft, scrollTop);
  }
  if (focused) (byId(focused) ?? part).focus({ preventScroll: true });
}

function isInUse(part) {
  const selection = getSelection();
  return part.querySelector('input:focus') || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

/** Draws the page again from its address. `asked` is false when only time has passed. */
async function refresh(asked) {
  clearTimeout(timer);
  const [turn, began] = [++latest, performance.now()];
  let isBehind = false;
  try {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), 'text/html');
    if (turn !== latest) return;
    if (response.status >= 500) throw new Error(response.statusText);
    if (!response.ok) return location.reload(); // signed out, or pruned
    // Tabs share the cookie, so after a sign-in in another tab the answer is another tenant's.
    if (page.querySelector('main').dataset.session !== main.dataset.session) return location.reload();
    for (const fresh of all('[data-part]', page)) {
      if (fresh.innerHTML === asServed.get(fresh.id)) continue;
      if (asked || !isInUse(byId(fresh.id))) replace(byId(fresh.id), fresh);
      else isBehind = true;
    }
    document.title = page.title;
    if (!isBehind) main.dataset.refreshS = page.querySelector('main').dataset.refreshS;
    connection.textContent = '';
  } catch {
    if (turn !== latest) return;
    connection.textContent = 'The server does not answer. Trying again…';
    main.dataset.refreshS = 2;
  }
  // A page that is slow to draw is asked for less often.
  refreshLater(5 * (performance.now() - began));
}

function refreshLater(atLeastMs = 0) {
  const delayMs = main.dataset.refreshS * 1000;
  if (delayMs) timer = setTimeout(() => (document.hidden ? refreshLater() : refresh(false)), Math.max(delayMs, Math.min(atLeastMs, 10_000)));
}

function showPaneOfAddress() {
  const panes = all('.pane');
  const chosen = location.hash ? panes.find((pane) => `#${pane.id}` === location.hash) : panes[0];
  if (!chosen) return;
  const focused = document.activeElement;
  for (const pane of panes) pane.hidden = pane !== chosen;
  for (const link of all('[data-node]')) link.ariaCurrent = link.dataset.node === chosen.dataset.pane ? 'true' : null;
  if (focused.closest('.pane')) (all('a.arrow', chosen).find((arrow) => arrow.title === focused.title) ?? chosen).focus({ preventScroll: true });
}

const follow = connection ? () => refresh(true) : showPaneOfAddress;

document.addEventListener('click', async (event) => {
  const link = event.target.closest('a[href^="?"], a[href^="#node-"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, '', link.getAttribute('href'));
  await follow();
  revealChoice(event.detail > 0);
});
addEventListener('popstate', follow);

showLocalTimes(document);
all('[type=datetime-local]').forEach(useLocalTimeIn);
if (!connection) showPaneOfAddress();
revealFailedItem();
revealChosenNode();
refreshLater();
