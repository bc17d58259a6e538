// Runs users' regular expressions for Rename Keys. Each rule gives its keys' new names, or the text of its error.

export default (rules) =>
  rules.map(([pattern, flags, replacement, keys]) => {
    try {
      const expression = new RegExp(pattern, flags);
      return keys.map((key) => key.replace(expression, replacement));
    } catch (error) {
      return `Invalid regular expression: /${pattern}/: ${error.message}`;
    }
  });
