// Cuts CSV that is not plainly well formed into `[last line, cells]` records. Counts those that it had to skip.
import { parse } from 'csv-parse/sync';
import { forEachJob } from 'kit/jobs.js';

export default forEachJob(({ text, delimiter, lineEnds, fromLine, relaxQuotes, skipsErrors, mostRecords }) => {
  let skipped = 0;
  const records = parse(text, {
    delimiter,
    from_line: fromLine,
    to: mostRecords,
    record_delimiter: lineEnds,
    relax_column_count: true,
    relax_quotes: relaxQuotes,
    skip_empty_lines: true,
    skip_records_with_error: skipsErrors,
    on_record: (cells, { lines }) => [lines, cells],
    on_skip: () => void skipped++,
  });
  return { records, skipped };
});
