// Runs a script with a tool on a `kovan broker`, with nothing but `fetch`.
//
//   KOVAN_URL=http://127.0.0.1:5679 KOVAN_TOKEN=... node examples/execute.mjs

async function post(path, body) {
  const headers = { Authorization: `Bearer ${process.env.KOVAN_TOKEN}` };
  const response = await fetch(process.env.KOVAN_URL + path, { method: 'POST', headers, body: JSON.stringify(body) });
  // A tool's answer gets 404 if its script has ended meanwhile.
  if (!response.ok && response.status !== 404) throw new Error((await response.json()).error.message);
  return response;
}

async function* eventsOf(response) {
  let unread = '';
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    const lines = text.split('\n');
    lines[0] = unread + lines[0];
    unread = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

async function answer({ id, name, args }, tools) {
  let reply;
  try {
    reply = { value: await tools[name](...args) };
  } catch (error) {
    reply = { error: { type: error.name, message: error.message } };
  }
  await post(`/v1/tool-calls/${id}`, reply);
}

async function execute(script, tools) {
  for await (const event of eventsOf(await post('/v1/scripts', { ...script, tools: Object.keys(tools), stream: true }))) {
    if (event.event === 'result') return event.value;
    if (event.event === 'error') throw new Error(event.error.stack ?? event.error.message);
    if (event.event === 'tool') answer(event, tools); // not awaited, so that calls can overlap
    if (event.event === 'stdout' || event.event === 'stderr') process[event.event].write(event.text);
  }
  throw new Error('The broker went away');
}

const code = `
import csv
total = sum(int(row["total"]) for row in csv.DictReader(open("sales.csv")))
print("sold", total)
total * rate(currency)
`;
const script = { language: 'python', code, inputs: { currency: 'EUR' }, files: { 'sales.csv': { text: 'total\n3\n4\n' } } };
console.log(await execute(script, { rate: async (currency) => ({ EUR: 2 })[currency] }));
