import { DateTime } from 'luxon';

import { fail } from '../errors.js';

const EXCEL_DAY_OF_1970 = 25_569;

export const FROM_NUMBER = {
  __proto__: null,
  ms: (number) => DateTime.fromMillis(number),
  s: (number) => DateTime.fromSeconds(number),
  us: (number) => DateTime.fromMillis(number / 1000),
  excel: (number) => DateTime.fromSeconds((number - EXCEL_DAY_OF_1970) * 86_400),
};

const parity = (number, name) =>
  Number.isInteger(number) ? number % 2 : fail(`${name}() is only callable on integers`);
const round = (number, places = 0) => Number(number.toFixed(places));

export const NUMBER_METHODS = {
  __proto__: null,
  abs: (number) => Math.abs(number),
  ceil: (number) => Math.ceil(number),
  floor: (number) => Math.floor(number),
  isEven: (number) => parity(number, 'isEven') === 0,
  isInteger: (number) => Number.isInteger(number),
  isOdd: (number) => parity(number, 'isOdd') !== 0,
  round,
  toBoolean: (number) => number !== 0,
  toFloat: (number) => number,
  toInt: (number) => round(number),

  format(number, locale = 'en-US', options = {}) {
    try {
      return number.toLocaleString(locale, options);
    } catch (error) {
      if (!(error instanceof RangeError || error instanceof TypeError)) throw error;
      return String(number);
    }
  },

  toDateTime(number, unit = 'ms') {
    if (!(unit in FROM_NUMBER))
      fail(`Unsupported format '${unit}'. toDateTime() supports 'ms', 's', 'us' and 'excel'.`);
    return FROM_NUMBER[unit](number);
  },
};

export const BOOLEAN_METHODS = {
  __proto__: null,
  toBoolean: (flag) => flag,
  toDateTime: () => undefined,
  toFloat: (flag) => Number(flag),
  toInt: (flag) => Number(flag),
  toNumber: (flag) => Number(flag),
};
