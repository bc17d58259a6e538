// Markdown to HTML and back.
import { NodeHtmlMarkdown } from 'node-html-markdown';
import showdown from 'showdown';
import { forEachJob } from 'kit/jobs.js';

const pair = (rule) => rule && [rule.pattern ?? '', rule.replacement ?? ''];
const names = (list) => list && list.split(',').map((name) => name.trim());

function markdownWriter(options) {
  const rules = options.textReplace?.values;
  const translated = {
    ...options,
    textReplace: rules?.length && rules.map(pair),
    lineStartEscape: pair(options.lineStartEscape?.value),
    globalEscape: pair(options.globalEscape?.value),
    ignore: names(options.ignore),
    blockElements: names(options.blockElements),
  };
  // An option that is off or empty takes the library's default.
  return new NodeHtmlMarkdown(Object.fromEntries(Object.entries(translated).filter(([, value]) => value)));
}

// Constant options are one object for all jobs, which can then share a writer.
const writers = new Map();

export default forEachJob(({ mode, html, markdown, options }) => {
  if (mode === 'markdownToHtml') return new showdown.Converter(options).makeHtml(markdown);
  if (!writers.has(options)) writers.set(options, markdownWriter(options));
  return writers.get(options).translate(html);
});
