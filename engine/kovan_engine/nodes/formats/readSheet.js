// Reads one sheet of a workbook as rows: objects under a header, or lists without one.
import { read, utils } from '@e965/xlsx';
import { fail, forEachJob } from 'kit/jobs.js';

const MOST_CELLS = 10_000_000;
const MOST_TITLE_ROWS = 10;
const VALUES_ONLY = { dense: true, cellFormula: false, cellHTML: false };

const area = ({ s, e }) => (e.r - s.r + 1) * (e.c - s.c + 1);
const isFilled = (cell) => cell?.v !== undefined && cell.v !== '';

/** A file may declare any range. One that is too large is cut to the cells that exist. */
function bounded(range, rows) {
  if (area(range) <= MOST_CELLS) return range;
  const end = { r: 0, c: 0 };
  for (const position of Object.keys(rows)) {
    const last = Object.keys(rows[position] ?? []).findLast((column) => isFilled(rows[position][column]));
    if (last !== undefined) Object.assign(end, { r: Number(position), c: Math.max(end.c, last) });
  }
  const cut = { s: range.s, e: { r: Math.min(range.e.r, end.r), c: Math.min(range.e.c, end.c) } };
  if (area(cut) > MOST_CELLS) {
    fail(`The sheet spans ${utils.encode_range(cut)}, which is over ${MOST_CELLS} cells. Set the option "Range".`);
  }
  return cut;
}

/** The header's row: the first that is not blank. Lone cells above a table of named columns are a title. */
function headerRow({ s, e }, rows) {
  const filled = [];
  for (let r = s.r; r <= e.r && filled.length < MOST_TITLE_ROWS; r++) {
    const cells = rows[r]?.filter(isFilled);
    if (cells?.length) filled.push({ r, cells });
  }
  const wide = filled.findIndex(({ cells }) => cells.length > 1);
  if (wide > 0 && filled[wide + 1]?.cells.length > 1 && filled[wide].cells.every((cell) => cell.t === 's')) {
    const { r } = filled[wide];
    fail(
      `Row ${filled[0].r + 1} looks like a title above the header in row ${r + 1}. ` +
        `Set the option "Range" to ${r} to begin at the header, or to ${filled[0].r} to read the sheet as it is.`,
    );
  }
  return filled[0]?.r ?? s.r;
}

function rangeOf(sheet, { range: given, headerRow: hasHeader }) {
  const isAddress = given && Number.isNaN(Number(given));
  const range = bounded(utils.decode_range(isAddress ? given.toUpperCase() : sheet['!ref']), sheet['!data']);
  if (given && !isAddress) range.s.r = Math.max(Number.parseInt(given, 10), 0);
  else if (!given && hasHeader !== false) range.s.r = headerRow(range, sheet['!data']);
  // Whole columns, such as A:C, have no rows of their own.
  if (isAddress && range.e.r < 0) [range.s.r, range.e.r] = [0, sheet['!data'].length - 1];
  return range;
}

export default forEachJob(({ text, file, options }) => {
  const reading = { ...VALUES_ONLY, raw: options.rawData, sheets: options.sheetName || 0 };
  const book = read(text ?? Buffer.from(file, 'base64'), { ...reading, type: text === undefined ? 'array' : 'string' });
  if (!book.SheetNames.length) fail('Spreadsheet does not have any sheets!');
  const name = options.sheetName || book.SheetNames[0];
  if (!book.SheetNames.includes(name)) {
    fail(`Spreadsheet does not contain sheet called "${name}"!`, `Its sheets are: ${book.SheetNames.join(', ')}.`);
  }
  // The library leaves out a sheet that it could not parse.
  const sheet = book.Sheets[name] ?? fail(`The sheet "${name}" is damaged`, 'Open the file and save it again.');
  if (!sheet['!ref']) return [];
  const range = rangeOf(sheet, options);
  // A row that does not exist would get no empty cells.
  if (options.includeEmptyCells) for (let r = range.s.r; r <= range.e.r; r++) sheet['!data'][r] ??= [];
  return utils.sheet_to_json(sheet, {
    range,
    defval: options.includeEmptyCells ? '' : undefined,
    header: options.headerRow === false ? 1 : undefined,
  });
});
