exports.validateValueAgainstSchema = (node, type, value) => value;
