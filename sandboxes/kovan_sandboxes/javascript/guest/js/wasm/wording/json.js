// V8's messages for text that is not JSON.
const CONTEXT = 10;
const NAMED_WHOLE = ['undefined', 'NaN', 'Infinity', '[object Object]'];

export function jsonMessage(complaint, text, position) {
  const found = text[position];
  const problem = complaint || (found === '"' ? 'Unexpected string' : /^[-\d]$/.test(found) ? 'Unexpected number' : '');
  if (problem) {
    const lines = text.slice(0, position).split(/\r\n?|\n/);
    const place = `at position ${position} (line ${lines.length} column ${lines.at(-1).length + 1})`;
    return problem.endsWith('JSON') ? `${problem} ${place}` : `${problem} in JSON ${place}`;
  }
  if (found === undefined) return 'Unexpected end of JSON input';
  if (NAMED_WHOLE.includes(text)) return `"${text}" is not valid JSON`;
  return `Unexpected token '${found}', ${excerpt(text, position)} is not valid JSON`;
}

function excerpt(text, position) {
  if (text.length <= 2 * CONTEXT) return `"${text}"`;
  if (position < CONTEXT) return `"${text.slice(0, position + CONTEXT)}"...`;
  const rest = position < text.length - CONTEXT ? '...' : '';
  return `..."${text.slice(position - CONTEXT, position + CONTEXT)}"${rest}`;
}
