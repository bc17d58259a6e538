// Compiles code without running it, for `kovan check`.
import { globalNames } from '../core/globals.js';
import { lineOfSyntaxError, parseOnly } from '../core/user-code.js';

function errorIn(source) {
  try {
    parseOnly(source);
    return null;
  } catch (error) {
    return { message: error.message, line: lineOfSyntaxError(error) };
  }
}

export default ({ sources }) => ({ errors: sources.map(errorIn), globals: globalNames() });
