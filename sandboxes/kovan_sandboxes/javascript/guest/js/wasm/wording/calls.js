// V8's messages for built-in functions that refuse their first argument.
const DIGITS = {
  toFixed: 'toFixed() digits argument must be between 0 and 100',
  toPrecision: 'toPrecision() argument must be between 1 and 100',
  toExponential: 'toExponential() argument must be between 0 and 100',
};

const notBigInt = (name, value) => `Cannot convert ${value} to a BigInt`;

const MESSAGES = new Map([
  ['invalid number of digits', (name) => DIGITS[name]],
  ['invalid repeat count', (name, count) => `Invalid count value: ${count}`],
  ['invalid code point', (name, point) => `Invalid code point ${point}`],
  ['invalid BigInt literal', notBigInt],
  ['cannot convert to BigInt', notBigInt],
  [
    'cannot convert to BigInt: not an integer',
    (name, value) => `The number ${value} cannot be converted to a BigInt because it is not an integer`,
  ],
  ["regexp must have the 'g' flag", (name) => `String.prototype.${name} called with a non-global RegExp argument`],
  ['regexp not supported', (name) => `First argument to String.prototype.${name} must not be a regular expression`],
  ['null or undefined are forbidden', (name) => `String.prototype.${name} called on null or undefined`],
  ['must be called with new', (name) => `Constructor ${name} requires 'new'`],
]);

export const callMessage = (message, [builtIn, argument]) => MESSAGES.get(message)?.(builtIn.name, argument);
