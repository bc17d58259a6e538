// The hosted chat. It speaks to its own address as n8n's widget does.
const find = (selector) => document.querySelector(selector);
const [view, list, form, input, picker] = ['main', '[role=log]', 'form', 'textarea', '[type=file]'].map(find);
const settings = find('#n8n-chat').dataset;
const address = location.origin + location.pathname; // `fetch` refuses one that holds a password
const RECONNECT_MS = 2000;
const PROBLEMS = {
  401: 'You are not signed in. Reload the page.',
  404: 'This chat is no longer available.',
  413: 'That is too large to send.',
  429: 'Too many attempts. Wait a little, and try again.',
  503: 'The server is busy or restarting. Try again soon.',
};
const FAILED = 'Something went wrong. Try again.';

let sessionId;
let isBusy = false;
let conversation; // `{socket, url}`, while an execution may say more

function setBusy(busy, status = busy ? 'Working on it…' : '') {
  isBusy = busy;
  find('.chat-input-send-button').ariaDisabled = String(busy);
  following(() => (find('[role=status]').textContent = status));
}

const complain = (text) => following(() => (find('[role=alert]').textContent = text));

/** Keeps the newest text in view, unless the reader has scrolled up. */
function following(change) {
  const wasAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 48;
  change();
  if (wasAtEnd) view.scrollTop = view.scrollHeight;
}

function addMessage(sender, text) {
  const body = element('div', { className: 'chat-message-markdown' }, ...(sender === 'bot' ? formatted(text) : [text]));
  const speaker = element('span', { className: 'unseen' }, sender === 'bot' ? 'Assistant: ' : 'You: ');
  following(() => list.append(element('div', { className: `chat-message chat-message-from-${sender}` }, speaker, body)));
  return body;
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function textOf(reply) {
  const said = reply?.output ?? reply?.text ?? reply?.message ?? reply ?? '';
  return typeof said === 'string' ? said : JSON.stringify(said, null, 2);
}

async function post(fields, files = []) {
  let request = { body: JSON.stringify({ ...fields, sessionId }), headers: { 'content-type': 'application/json' } };
  if (files.length) {
    request = { body: new FormData() };
    for (const [name, value] of Object.entries({ ...fields, sessionId })) request.body.append(name, value);
    for (const file of files) request.body.append('files', file);
  }
  const response = await fetch(address, { method: 'POST', ...request });
  if (!response.ok) throw Object.assign(new Error(), { status: response.status });
  return response;
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split('\n');
    rest = lines.pop();
    yield* lines;
  }
}

/** A screen reader waits while the list is busy, and so reads each answer once. */
async function showStream(response) {
  const open = new Map();
  let hasSpoken = false;
  list.ariaBusy = 'true';
  try {
    for await (const line of linesOf(response)) {
      const { type, content, metadata } = parsed(line);
      const key = JSON.stringify([metadata?.nodeName, metadata?.runIndex, metadata?.itemIndex]);
      if (type === 'error') throw new Error();
      if (type === 'end') open.delete(key);
      if (type !== 'item' || !content) continue;
      if (!open.has(key)) open.set(key, { body: addMessage('bot', ''), text: '' });
      const message = open.get(key);
      following(() => message.body.replaceChildren(...formatted((message.text += content))));
      hasSpoken = true;
    }
  } finally {
    list.ariaBusy = 'false';
  }
  if (!hasSpoken) complain('The workflow gave no answer.');
}

// A conversation, in which one execution says several things

function converse(url, lastHeard) {
  const socket = new WebSocket(url.href.replace('http', 'ws'));
  let mayRepeat = lastHeard !== undefined; // a new connection is told the open question again
  conversation = { socket, url };
  socket.onopen = () => complain('');
  socket.onmessage = ({ data }) => {
    if (data === 'n8n|heartbeat') return socket.send('n8n|heartbeat-ack');
    if (data === 'n8n|continue') return closeChoices(), setBusy(true);
    const message = data.startsWith('{') ? parsed(data) : { text: data };
    if (!(mayRepeat && data === lastHeard)) {
      closeChoices();
      if (message.type === 'error') complain(FAILED);
      else showTurn(message);
    }
    [lastHeard, mayRepeat] = [data, false];
    setBusy(Boolean(message.blockUserInput), '');
  };
  socket.onclose = ({ code }) => {
    if ([1000, 1008, 1009].includes(code)) {
      conversation = undefined;
      if (code !== 1000) complain(code === 1009 ? PROBLEMS[413] : FAILED);
      return closeChoices(), setBusy(false);
    }
    setBusy(true, 'Reconnecting…');
    setTimeout(converse, RECONNECT_MS, url, lastHeard);
  };
}

function showTurn({ text, buttons = [] }) {
  const body = addMessage('bot', text);
  const choices = buttons.map(({ text, link, type }) => {
    const onclick = () => choose(text, link);
    return element('button', { type: 'button', className: `chat-button${type === 'primary' ? ' primary' : ''}`, onclick }, text);
  });
  if (choices.length) following(() => body.after(element('div', { className: 'choices' }, ...choices)));
}

async function choose(text, link) {
  const url = new URL(conversation.url);
  url.search = new URL(link).search;
  addMessage('user', text);
  closeChoices();
  setBusy(true);
  input.focus();
  const response = await fetch(url).catch(() => undefined);
  if (!response?.ok) complain(FAILED), conversation?.socket.close(4000);
}

const closeChoices = () => list.querySelectorAll('.choices').forEach((choices) => choices.remove());

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve({ name: file.name, type: file.type, data: reader.result });
    reader.readAsDataURL(file);
  });
}

// Sending

async function send(chatInput, files) {
  const fields = { action: 'sendMessage', chatInput };
  if (conversation) {
    return conversation.socket.send(JSON.stringify({ ...fields, sessionId, files: await Promise.all(files.map(encoded)) }));
  }
  const response = await post(fields, files);
  if ('streams' in settings) return await showStream(response), setBusy(false);
  const reply = parsed(await response.text());
  if (reply?.executionStarted) {
    const url = new URL(settings.conversations, address);
    url.search = new URLSearchParams({ sessionId, executionId: reply.executionId, token: reply.resumeToken });
    return converse(url);
  }
  if (textOf(reply)) addMessage('bot', textOf(reply));
  setBusy(false);
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const [text, files] = [input.value, [...(picker?.files ?? [])]];
  if (isBusy || !(text.trim() || files.length)) return;
  form.reset();
  find('.chat-files').textContent = '';
  complain('');
  addMessage('user', [text, ...files.map(({ name }) => `[${name}]`)].filter(Boolean).join('\n'));
  view.scrollTop = view.scrollHeight;
  setBusy(true);
  try {
    await send(text, files);
  } catch ({ status }) {
    complain(PROBLEMS[status] ?? FAILED);
    input.value ||= text;
    setBusy(false);
  }
};

input.onkeydown = (event) => {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};

picker?.addEventListener('change', () => {
  find('.chat-files').textContent = [...picker.files].map(({ name }) => name).join(', ');
});

// The session. It outlives the page only if its messages can be shown again.

function stored(use) {
  try {
    return 'hasHistory' in settings ? use(localStorage, `kovan-chat ${location.pathname}`) : undefined;
  } catch {
    return undefined; // a browser may deny storage to a page in a frame
  }
}

async function showHistory() {
  setBusy(true, 'Loading earlier messages…');
  try {
    const { data = [] } = await (await post({ action: 'loadPreviousSession' })).json();
    for (const { id, kwargs: { content } } of data) {
      const text = Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : content;
      const sender = { HumanMessage: 'user', AIMessage: 'bot', AIMessageChunk: 'bot' }[[id].flat().at(-1)];
      if (sender && text) addMessage(sender, text);
    }
  } catch {
    complain('The earlier messages could not be loaded.');
  }
  setBusy(false);
}

function begin(earlier) {
  // `randomUUID` is missing from pages that are served without TLS.
  sessionId = earlier ?? Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, 0)).join('');
  stored((storage, key) => storage.setItem(key, sessionId));
  find('.chat-get-started')?.remove();
  list.hidden = find('footer').hidden = false;
  if (earlier) showHistory();
}

for (const greeting of list.querySelectorAll('.chat-message-markdown')) greeting.replaceChildren(...formatted(greeting.textContent));
find('#restart')?.addEventListener('click', () => (stored((storage, key) => storage.removeItem(key)), location.reload()));
find('#begin')?.addEventListener('click', () => (begin(), input.focus()));
const earlier = stored((storage, key) => storage.getItem(key));
if (earlier || !find('#begin')) begin(earlier);
