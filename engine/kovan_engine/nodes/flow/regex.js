// Tests users' regular expressions for the engine, where a runaway one costs only its own task.

export default function ({ patterns, texts }) {
  const compiled = new Map();
  return texts.map((text, index) => {
    const pattern = patterns[patterns.length === 1 ? 0 : index];
    try {
      if (!compiled.has(pattern)) {
        const literal = /^\/(.*?)\/([gimusy]*)$/.exec(pattern);
        compiled.set(pattern, literal ? new RegExp(literal[1], literal[2]) : new RegExp(pattern));
      }
      const expression = compiled.get(pattern);
      expression.lastIndex = 0;
      return expression.test(text);
    } catch (error) {
      return `Invalid regular expression: ${pattern}: ${error.message}`;
    }
  });
}
