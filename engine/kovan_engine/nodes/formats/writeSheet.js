// Writes rows as a workbook of one sheet. Gives the file as base64, and how many cells were marked as text.
import { utils, write } from '@e965/xlsx';
import { fail, forEachJob } from 'kit/jobs.js';

// Text that a spreadsheet program would run if it met it in CSV: anything after `=`, and after another sign a call,
// an outside reference or a cell. Signed numbers, phone numbers, list dashes and @names are left alone.
const FORMULA = /^\s*(?:=.|[+\-@].*(?:[a-z]\d*\(|!['$a-z])|[+-]+\$?[a-z]{1,3}\$?\d+(?:$|[-+*\/&^:=<>]))/is;
const LEAST_ROUNDED_INTEGER = 1e11;
const LARGEST_ROUNDING = 0.005; // n8n's text stays unless it would change the cents of an amount
const SPREADSHEET_DIGITS = 15; // more would show the error of binary fractions, as in 0.1 + 0.2
const LONGEST_XLS_TEXT = 4000;
const XLS_ROWS = 65536;
const XLS_COLUMNS = 256;

function flatten(value, prefix, row) {
  for (const [key, inner] of Object.entries(value)) {
    if (typeof inner === 'object' && inner !== null) flatten(inner, `${prefix}${key}.`, row);
    else row[prefix + key] = inner;
  }
  return row;
}

/** CSV has no types, so formulas get the apostrophe that means text. Long numbers keep their digits. */
function prepareForCsv(sheet) {
  let marked = 0;
  for (const cell of sheet['!data'].flat()) {
    if (cell?.t === 'n' && Number.isInteger(cell.v)) {
      if (Math.abs(cell.v) >= LEAST_ROUNDED_INTEGER) cell.w = `${cell.v}`;
    } else if (cell?.t === 'n') {
      const lost = Math.abs(Number(utils.format_cell(cell)) - cell.v);
      if (lost > LARGEST_ROUNDING) cell.w = `${Number(cell.v.toPrecision(SPREADSHEET_DIGITS))}`;
    } else if (cell?.t === 's' && /[=+\-@]/.test(cell.v)) {
      // A lone carriage return does not get its cell quoted, so what follows it begins a row.
      const lines = cell.v.includes('\n') ? [cell.v] : cell.v.split('\r');
      cell.w = lines.map((line) => (FORMULA.test(line) ? `'${line}` : line)).join('\r');
      if (cell.w !== cell.v) marked++;
    }
  }
  return marked;
}

/** In XLS, the library cuts other strings at 255 characters, and never finishes a shared one that outgrows a record. */
function needsSharedStrings(sheet) {
  const longest = sheet['!data'].flat().reduce((most, cell) => Math.max(most, cell?.v?.length ?? 0), 0);
  if (longest > LONGEST_XLS_TEXT) fail(`A cell has over ${LONGEST_XLS_TEXT} characters, too many for XLS. Write XLSX.`);
  return longest > 255;
}

/** The library would drop the rest without a word. */
function checkFitsXls(sheet) {
  const { r: lastRow, c: lastColumn } = utils.decode_range(sheet['!ref'] ?? 'A1').e;
  if (lastRow >= XLS_ROWS || lastColumn >= XLS_COLUMNS) {
    fail(`XLS holds at most ${XLS_ROWS} rows and ${XLS_COLUMNS} columns. Write XLSX.`);
  }
}

/** For each cell of an XLS, the library keeps a view of four bytes on a new block of 16 KiB. Copies let the blocks go. */
function writeXls(book, options) {
  const { slice } = Buffer.prototype;
  Buffer.prototype.slice = function (start, end) {
    const view = slice.call(this, start, end);
    return this.length === 16385 && start === 0 && end <= 8 ? Buffer.from(view) : view;
  };
  try {
    return write(book, options);
  } finally {
    Buffer.prototype.slice = slice;
  }
}

export default forEachJob(({ rows, format, options }) => {
  const flat = rows.map((row) => flatten(row, '', {}));
  const sheet = utils.json_to_sheet(flat, { dense: true, skipHeader: options.headerRow === false });
  const marked = format === 'csv' ? prepareForCsv(sheet) : 0;
  const name = options.sheetName || 'Sheet';
  const writing = { bookType: format, FS: options.delimiter || undefined, compression: options.compression };
  if (format === 'xls') checkFitsXls(sheet);
  writing.bookSST = format === 'xls' && needsSharedStrings(sheet);
  const book = { SheetNames: [name], Sheets: { [name]: sheet } };
  if (format === 'csv') {
    return { file: Buffer.from(`\ufeff${write(book, { ...writing, type: 'string' })}`).toString('base64'), marked };
  }
  const bytes = (format === 'xls' ? writeXls : write)(book, { ...writing, type: 'buffer' });
  return { file: Buffer.from(bytes).toString('base64'), marked };
});
