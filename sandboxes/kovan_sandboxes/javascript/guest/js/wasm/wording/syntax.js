// V8's messages for code and patterns that do not parse.
const INVALID_TOKEN = 'Invalid or unexpected token';
const KEYWORDS = `break case catch class const continue default delete do else export extends false finally for function
  if import in instanceof new null return super switch this throw true try typeof var void while with`.split(/\s+/);

const CODE = new Map([
  ['unexpected end of string', INVALID_TOKEN],
  ['unexpected character', INVALID_TOKEN],
  ['invalid number literal', INVALID_TOKEN],
  ['missing initializer for variable', 'Missing initializer in const declaration'],
  ['invalid assignment left-hand side', 'Invalid left-hand side in assignment'],
  ['break must be inside loop or switch', 'Illegal break statement'],
  ['continue must be inside loop', 'Illegal continue statement: no surrounding iteration statement'],
  ['unexpected line terminator in regexp', 'Invalid regular expression: missing /'],
  ['expecting catch or finally', 'Missing catch or finally after try'],
]);

const PATTERN = new Map([
  ["expecting ')'", 'Unterminated group'],
  ['nothing to repeat', 'Nothing to repeat'],
  ['extraneous characters at the end', "Unmatched ')'"],
  ['invalid class range', 'Range out of order in character class'],
  ['invalid repetition count', 'numbers out of order in {} quantifier'],
]);

export function syntaxMessage(message, [token, before]) {
  if (/\bawait\s+$/.test(before)) return 'await is only valid in async functions and the top level bodies of modules';
  if (/\bimport\s+$/.test(before)) return 'Cannot use import statement outside a module';
  if (
    !/^(?:expecting '|expecting field|unexpected token in|invalid property name|variable name expected)/.test(message)
  ) {
    return CODE.get(message) ?? message;
  }
  if (!token) return 'Unexpected end of input';
  if (/^["']/.test(token)) return 'Unexpected string';
  if (/^\.?\d/.test(token)) return 'Unexpected number';
  if (/^[\p{ID_Start}$_]/u.test(token) && !KEYWORDS.includes(token)) return `Unexpected identifier '${token}'`;
  return /^[@#\\]/.test(token) ? INVALID_TOKEN : `Unexpected token '${token}'`;
}

export function patternMessage(message, [source, flags = '']) {
  const unfinished = source.endsWith('\\') ? '\\ at end of pattern' : 'Unterminated character class';
  const problem =
    message === 'unexpected end' ? unfinished : (PATTERN.get(message) ?? message[0].toUpperCase() + message.slice(1));
  return `Invalid regular expression: /${source}/${flags}: ${problem}`;
}
