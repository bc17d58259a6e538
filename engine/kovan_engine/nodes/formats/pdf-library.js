// Loads pdf.js, and leaves nothing of it among the globals that every task sees.
const before = new Set(Object.getOwnPropertyNames(globalThis));

// Its drawing code, which never runs here, makes one of these as it loads.
globalThis.DOMMatrix = class {};
export const worker = require('pdfjs-dist/build/pdf.worker.mjs');
export const { getDocument, version, VerbosityLevel } = require('pdfjs-dist/build/pdf.mjs');

for (const name of Object.getOwnPropertyNames(globalThis)) if (!before.has(name)) delete globalThis[name];
