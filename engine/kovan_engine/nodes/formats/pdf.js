// The text and properties of PDF files.
import { ReadableStream } from 'web-streams-polyfill';
import { AbortController, AbortSignal } from 'guest/modules/abort-controller.cjs';
import { awaitEachJob } from 'kit/jobs.js';
import { getDocument, VerbosityLevel, version, worker } from './pdf-library.js';

const bytesOf = (base64) => new Uint8Array(Buffer.from(base64, 'base64'));

/** Gives pdf.js Adobe's character maps. Without them, CJK text in a font that is not embedded reads as nothing. */
class CMapReaderFactory {
  async fetch({ name }) {
    // The build bundles every file that this pattern can name, as base64.
    const packed = require(`../../../node_modules/pdfjs-dist/cmaps/${name}.bcmap`);
    return { cMapData: bytesOf(packed), isCompressed: true };
  }
}

// What pdf.js chooses by itself under Node, without its warnings.
const HEADLESS = {
  disableFontFace: true,
  isEvalSupported: false,
  isImageDecoderSupported: false,
  isOffscreenCanvasSupported: false,
  useSystemFonts: false,
  useWorkerFetch: false,
  verbosity: VerbosityLevel.ERRORS,
};

/** A new line begins wherever the baseline moves. */
async function textOf(page) {
  const { items } = await page.getTextContent();
  const baseline = (index) => items[index]?.transform[5];
  const beginsLine = (index) => baseline(index - 1) && baseline(index - 1) !== baseline(index);
  page.cleanup();
  return items.map(({ str }, index) => (beginsLine(index) ? `\n${str}` : str)).join('');
}

export default awaitEachJob(async ({ file, options: { password, maxPages, joinPages = true } }) => {
  // With `pdfjsWorker` at hand, it parses in this thread.
  Object.assign(globalThis, { AbortController, AbortSignal, ReadableStream, pdfjsWorker: worker });
  const loading = getDocument({ ...HEADLESS, CMapReaderFactory, password, data: bytesOf(file) });
  try {
    const document = await loading.promise;
    const { info = null, metadata } = await document.getMetadata().catch(() => ({}));
    const count = document.numPages;
    const wanted = maxPages === 0 ? 0 : Math.min(maxPages || count, count);
    const pages = [];
    while (pages.length + 1 <= wanted) pages.push(await textOf(await document.getPage(pages.length + 1)));
    return {
      numpages: count,
      numrender: count,
      info,
      metadata: metadata ? Object.fromEntries(metadata) : undefined,
      text: joinPages ? pages.join('\n\n') : pages,
      version,
    };
  } finally {
    await loading.destroy();
  }
});
