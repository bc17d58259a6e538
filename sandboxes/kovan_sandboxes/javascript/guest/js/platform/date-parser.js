// Reads date text as V8 does: ISO 8601 as far as it goes, then anything in which a day and a time can be found.
import { DAY_MS, localZone } from './zones.js';

const ISO_DAY =
  /^(\d{4}|(?!-0{6})[+-]\d{6})(?!\d)(?:(-)(?:(0[1-9]|1[0-2])(?!\d)(?:(-)(?:(0[1-9]|[12]\d|3[01])(?!\d))?)?)?)?/;
const ISO_TIME = /^T(\d\d):([0-5]\d)(?::([0-5]\d)(?:\.(\d+))?)?(?:(Z)|([+-])([01]\d|2[0-3]):?([0-5]\d))?$/i;
const TOKEN = /\d+|[^\0-@\s]+|\s+|[^]/gy;
const ISO_T = /^T(?![^\0-@\s])/i;

const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
const HALVES = { __proto__: null, am: 0, pm: 12 };
const ZONE_HOURS = {
  __proto__: null,
  ...{ ut: 0, utc: 0, z: 0, gmt: 0, edt: -4, est: -5, cdt: -5, cst: -6, mdt: -6, mst: -7, pdt: -7, pst: -8 },
};

const isNumber = (token) => token[0] >= '0' && token[0] <= '9';
const isSpace = (token) => token !== '' && token.trim() === '';
const isWord = (token) => token >= 'A' && !isSpace(token);
const isSign = (token) => token === '+' || token === '-';
const valueOf = (digits) => +(digits.length > 9 ? digits.replace(/^0+/, '').slice(0, 9) : digits);
const milliseconds = (digits) => +digits.slice(0, 3).padEnd(3, '0');

/** Digits, words, runs of space and single signs. A remark in brackets becomes one token that means nothing. */
function tokenize(text) {
  if (!/[(\0]/.test(text)) return text.match(TOKEN) ?? [];
  const tokens = [];
  for (let at = 0; at < text.length && text[at] !== '\0';) {
    TOKEN.lastIndex = at;
    const token = TOKEN.exec(text)[0];
    tokens.push(token);
    at += token.length;
    for (let depth = token === '(' ? 1 : 0; depth > 0 && at < text.length; at++) {
      depth += text[at] === '(' ? 1 : text[at] === ')' ? -1 : 0;
    }
  }
  return tokens;
}

/** What has been found so far. A method that returns false has met something that spoils the whole text. */
class Reading {
  day = []; // up to three numbers, in an order that is decided at the end
  time = []; // hour, minute, second, millisecond
  isIso = false;
  month;
  half;
  zoneSign;
  zoneHours;
  zoneMinutes;
  #tokens;
  #at = 0;
  #sawNumber;

  readLeniently(text) {
    this.#tokens = tokenize(text);
    this.#sawNumber = this.day.length > 0;
    while (this.#at < this.#tokens.length) {
      const token = this.#tokens[this.#at++];
      if (isNumber(token)) {
        if (!this.#readNumber(valueOf(token))) return false;
      } else if (isWord(token)) {
        if (!this.#readWord(token.toLowerCase())) return false;
      } else if (isSign(token) && (this.time.length || (this.zoneHours === 0 && this.zoneMinutes === 0))) {
        if (!this.#readOffset(token)) return false;
      } else if ((isSign(token) || token === ')') && this.#sawNumber) {
        return false;
      }
    }
    return true;
  }

  get #next() {
    return this.#tokens[this.#at] ?? '';
  }

  #skip(sign) {
    return this.#next === sign && ++this.#at > 0;
  }

  #continuesTime(number) {
    return this.time.length === 3 ? number < 1000 : this.time.length > 0 && this.time.length < 3 && number < 60;
  }

  #endTime(...last) {
    this.time.push(...last, 0, 0);
    this.time.length = 4;
    return true;
  }

  #readNumber(number) {
    this.#sawNumber = true;
    if (this.#skip(':')) {
      if (this.#skip(':')) return this.time.length === 0 && this.time.push(number, 0) > 0;
      this.#skip('.');
      return this.time.push(number) <= 4;
    }
    if (this.#skip('.') && this.#continuesTime(number)) {
      return isNumber(this.#next) && this.#endTime(number, milliseconds(this.#tokens[this.#at++]));
    }
    if (this.zoneHours !== undefined && this.zoneMinutes === undefined && number < 60) {
      this.zoneMinutes = number;
      return true;
    }
    if (this.#continuesTime(number)) {
      const next = this.#next;
      return this.#endTime(number) && (next === '' || next === 'Z' || next === 'z' || isSpace(next) || isSign(next));
    }
    this.#skip('-');
    return this.day.push(number) <= 3;
  }

  #readWord(word) {
    const month = MONTHS.indexOf(word.slice(0, 3)) + 1;
    if (word in HALVES && this.time.length) {
      this.half = HALVES[word];
    } else if (month) {
      this.month = month;
      this.#skip('-');
    } else if (word in ZONE_HOURS && this.#sawNumber) {
      this.setZone(ZONE_HOURS[word] < 0 ? '-' : '+', Math.abs(ZONE_HOURS[word]), 0);
    } else {
      // Other words are ignored, but only before the first number and apart from it.
      return !this.#sawNumber && !isNumber(this.#next);
    }
    return true;
  }

  #readOffset(sign) {
    this.#sawNumber = true;
    const digits = isNumber(this.#next) ? this.#tokens[this.#at++] : '';
    const number = valueOf(digits);
    if (this.#next === ':') this.setZone(sign, number, undefined);
    else if (digits.length === 1 || digits.length === 2) this.setZone(sign, number, 0);
    else if (digits.length === 3 || digits.length === 4) this.setZone(sign, Math.floor(number / 100), number % 100);
    else return false;
    return true;
  }

  setZone(sign, hours, minutes) {
    this.zoneSign = sign;
    this.zoneHours = hours;
    this.zoneMinutes = minutes;
  }

  #daysSinceEpoch() {
    if (this.day.length === 0) return NaN;
    const [first, second = 1, third = 1] = this.day;
    const yearFirst = first < 1 || first > 31;
    let year, month, day;
    if (this.month) [year, month, day] = yearFirst ? [first, this.month, second] : [second, this.month, first];
    else [year, month, day] = this.isIso || yearFirst ? [first, second, third] : [third, first, second];
    if (!this.isIso && year >= 0 && year < 100) year += year < 50 ? 2000 : 1900;
    if (month < 1 || month > 12 || day < 1 || day > 31) return NaN;
    // The calendar repeats every 400 years, and Date.UTC takes only some years at face value.
    const cycles = Math.floor(year / 400) - 5;
    return Date.UTC(year - 400 * cycles, month - 1, day) / DAY_MS + cycles * 146_097;
  }

  #timeOfDay() {
    let [hour = 0, minute = 0, second = 0, millisecond = 0] = this.time;
    if (this.half !== undefined) hour = hour > 12 ? NaN : (hour % 12) + this.half;
    const time = ((hour * 60 + minute) * 60 + second) * 1000 + millisecond;
    return minute < 60 && second < 60 && millisecond < 1000 && time <= DAY_MS ? time : NaN;
  }

  instant() {
    const wall = this.#daysSinceEpoch() * DAY_MS + this.#timeOfDay();
    if (!(Math.abs(wall) <= 8.64e15 + 10 * DAY_MS)) return NaN;
    const offset = this.zoneSign
      ? (this.zoneSign === '-' ? -60_000 : 60_000) * (this.zoneHours * 60 + (this.zoneMinutes ?? 0))
      : localZone().offsetAtWall(wall);
    return Math.abs(wall - offset) <= 8.64e15 ? wall - offset : NaN;
  }
}

export function parseDate(text) {
  const reading = new Reading();
  const iso = ISO_DAY.exec(text);
  if (!iso) return reading.readLeniently(text) ? reading.instant() : NaN;

  const rest = text.slice(iso[0].length);
  reading.day.push(+iso[1]);
  if (iso[3]) reading.day.push(+iso[3]);
  if (iso[5]) reading.day.push(+iso[5]);
  const endsInDash = iso[0].endsWith('-');
  if (endsInDash || (rest !== '' && !ISO_T.test(rest))) return reading.readLeniently(rest) ? reading.instant() : NaN;

  reading.isIso = true;
  if (rest === '') {
    reading.setZone('+', 0, 0);
    return reading.instant();
  }
  const time = ISO_TIME.exec(rest);
  if (!time) return NaN;
  reading.time.push(+time[1], +time[2], +(time[3] ?? 0), milliseconds(time[4] ?? ''));
  if (time[5] || time[6]) reading.setZone(time[6] ?? '+', +(time[7] ?? 0), +(time[8] ?? 0));
  return reading.instant();
}
