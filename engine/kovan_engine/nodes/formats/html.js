// Picks values out of HTML by CSS selector. Gives one object for each of a job's pages.
import { load } from 'cheerio';
import { compile } from 'html-to-text';
import { fail, forEachJob } from 'kit/jobs.js';

// Compiling takes far longer than converting, so the usual converter is made with the snapshot.
const converters = new Map([['', compile()]]);

function laidOut(html, skipped) {
  if (!converters.has(skipped)) {
    const selectors = skipped.split(',').map((selector) => ({ selector: selector.trim(), format: 'skip' }));
    converters.set(skipped, compile({ selectors }));
  }
  return converters.get(skipped)(html);
}

const TEXTS = {
  joined: (matches) => matches.text(),
  joinedIfAny: (matches) => matches.text() || undefined,
  laidOut: (matches, { skipSelectors }) => laidOut(matches.html() ?? '', skipSelectors || ''),
};

const READERS = {
  text: (matches, wanted, job) => TEXTS[job.text](matches, wanted),
  html: (matches) => matches.html() || undefined,
  attribute: (matches, { attribute }) => matches.attr(attribute),
  value: (matches) => matches.val()?.toString(),
};

function valueOf(matches, wanted, job) {
  const value = READERS[wanted.returnValue](matches, wanted, job);
  const { trimValues, cleanUpText } = job.options;
  if (value === undefined) return value;
  if (cleanUpText) return value.trim().replace(/[\r\n]/g, '').replace(/\s+/g, ' ');
  return trimValues ? value.trim() : value;
}

export default forEachJob((job) =>
  job.pages.map((page) => {
    if (typeof page !== 'string') fail('The HTML must be text, or a list of texts');
    const select = load(page);
    const fields = job.wanted.map((wanted) => {
      const matches = select(wanted.cssSelector);
      const read = (some) => valueOf(some, wanted, job);
      return [wanted.key, wanted.returnArray ? matches.toArray().map((match) => read(select(match))) : read(matches)];
    });
    return Object.fromEntries(fields);
  }),
);
