// `removeMarkdown` is no parser. It is these replacements, in this order, and workflows depend on what they miss.
const STEPS = [
  [/^(\s*)(?:[*+-]|\d\.)\s+/gm, '$1'], // the mark of a list item
  [/\n==+/g, '\n'], // the line under a heading
  [/~~/g, ''],
  [/```.*\n/g, ''], // the fence of a code block
  [/<[\w\s"'(),./:;=|-]+[>|\\]/g, ''], // a tag
  [/^[=-]{2,}\s*$/, ''], // a rule that is the whole text
  [/\[\^.+?\](?:: .*$)?/g, ''], // a footnote
  [/\s{0,2}\[.*?\]: .*$/, ''], // a link's definition on the last line
  [/!\[.*?\][[(].*?[\])]/g, ''], // an image
  [/\[(.*?)\][[(].*?[\])]/g, '$1'], // a link
  [/>/g, ''],
  [/^\s{1,2}\[.*?\]: \S+(?: ".*?")?\s*$/, ''], // a link's definition that is the whole text
  [/^#{1,6}\s*([^#]*)#{0,6}/gm, '$1'], // a heading
  [/([*_]{1,3})(\S.*?\S)\1/g, '$2'], // emphasis
  [/(`{3,})(.*?)\1/g, '$2'],
  [/^---+\s*$/, ''],
  [/`(.+?)`/g, '$1'],
  [/\n\n\n+/g, '\n\n'],
];

export const removeMarkdown = (text) => STEPS.reduce((rest, [mark, kept]) => rest.replace(mark, kept), text);
