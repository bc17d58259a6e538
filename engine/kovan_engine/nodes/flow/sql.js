// Merge's SQL mode. The input is a list of tables. Gives `{rows}` or `{error}`.
import alasql from 'alasql';

// Left alone, these would give an empty result for want of files.
const OUTSIDE = 'FILE JSON JSONL NDJSON TXT TSV TAB CSV XLS XLSX ODS XML HTML GEXF METEOR TABLETOP'.split(' ');

function refuse() {
  throw new Error('A query can reach only the inputs: no file and no network');
}

for (const name of OUTSIDE) alasql.from[name] = refuse;
for (const name of Object.keys(alasql.into)) alasql.into[name] = refuse;

export default function ({ query, parameters }, task) {
  globalThis.alasql = alasql; // the functions that it compiles look for it there
  try {
    const database = new alasql.Database('inputs');
    task.items.forEach((rows, at) => {
      database.exec(`CREATE TABLE input${at + 1}`);
      database.tables[`input${at + 1}`].data = rows;
    });
    return { rows: database.exec(query, parameters) };
  } catch (error) {
    if (error?.name === 'InternalError') throw error;
    return { error: String(error?.message ?? error) };
  }
}
