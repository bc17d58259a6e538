exports.extractValue = (value) => value?.value ?? value;
