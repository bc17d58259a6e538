// Shows a model's Markdown as far as that needs no markup: code, emphasis, headings and links. The rest stays as typed.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const link = (href, text) => element('a', { href, title: href, target: '_blank', rel: 'noopener noreferrer' }, text);
// A picture becomes a link: loading it would let a model send the conversation to any address.
const MARKS = [
  [/\n?^```.*\n([^]*?)(?:\n```\n?|(?![^]))/, (code) => element('pre', {}, code)],
  [/`([^`\n]+)`/, (code) => element('code', {}, code)],
  [/\*\*([^*\n]+)\*\*/, (text) => element('strong', {}, ...formatted(text))],
  [/^#{1,6} (.+)/, (text) => element('strong', {}, ...formatted(text))],
  [/!?\[([^[\]\n]*)\]\((https?:\/\/[^\s()]+)\)/, (text, href) => link(href, text || href)],
  [/(https?:\/\/[^\s<>"]*[^\s<>".,;:!?)])/, (href) => link(href, href)],
];
const ANY_MARK = new RegExp(MARKS.map(([{ source }], kind) => `(?<kind${kind}>${source})`).join('|'), 'gm');

function formatted(text) {
  const parts = [];
  let shown = 0;
  for (const found of text.matchAll(ANY_MARK)) {
    const [, make] = MARKS.find((_, kind) => found.groups[`kind${kind}`] !== undefined);
    parts.push(text.slice(shown, found.index), make(...found.filter((group) => group !== undefined).slice(2)));
    shown = found.index + found[0].length;
  }
  return [...parts, text.slice(shown)];
}

