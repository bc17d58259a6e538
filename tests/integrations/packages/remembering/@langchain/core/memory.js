exports.getInputValue = exports.getOutputValue = (values, key) => values[key];
