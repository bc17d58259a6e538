const { DateTime, Duration, Info, Interval } = require('luxon');
const zones = `America/New_York America/Sao_Paulo America/St_Johns America/Santiago Europe/Istanbul Europe/Dublin Europe/Amsterdam Europe/Kyiv Europe/Moscow
  Africa/Cairo Africa/Lagos Asia/Kolkata Asia/Calcutta Asia/Tehran Asia/Jerusalem Australia/Lord_Howe Pacific/Apia Pacific/Chatham US/Pacific
  europe/berlin CET EST CST IST Etc/GMT+5 GMT UTC+5:30 +05:30 Mars/Base Factory ../zones`.split(/\s+/);
const times = [-3e12, -1e12, 0, 3e11, 1325239200000, 1710053999999, 1710054000000, 1720000000000, 1730613600000, 4118000000000, 1e14];
for (const zone of zones) {
  probe(`offsets in ${zone}`, () => times.map(time => DateTime.fromMillis(time, { zone }).offset));
  probe(`names in ${zone}`, () => [1705e9, 172e10].map(time => DateTime.fromMillis(time, { zone }).toFormat('z ZZZZ ZZZZZ')));
  probe(`walls in ${zone}`, () => ['2024-03-10T02:30', '2024-10-27T02:30', '2011-12-30T12:00'].map(text => DateTime.fromISO(text, { zone }).toISO()));
}
const moment = DateTime.fromISO('2024-03-06T18:30:05.070', { zone: 'Europe/Berlin' });
const tokens = 'S u uu uuu s ss m h hh H HH Z ZZ ZZZ a d dd c ccc cccc ccccc E EEE EEEE L LL LLL LLLL LLLLL M MM MMM MMMM y yy yyyy yyyyyy G GG kk kkkk W WW n nn ii iiii o ooo q qq X x';
for (const locale of ['en-US', 'en-GB', 'de', 'fr', 'es', 'pt-BR', 'ru', 'tr', 'ja', 'zh', 'ar-EG', 'th']) {
  const local = moment.setLocale(locale);
  probe(`tokens in ${locale}`, () => tokens.split(' ').map(token => local.toFormat(token)));
  probe(`macros in ${locale}`, () => 'D DD DDD DDDD t tt ttt tttt T TT TTT f ff fff ffff F FF'.split(' ').map(token => local.toFormat(token)));
  probe(`words in ${locale}`, () => [
    local.minus({ days: 40 }).toRelative({ base: local }), local.plus({ days: 1 }).toRelativeCalendar({ base: local }),
    Duration.fromObject({ days: 2, hours: 1.5 }, { locale }).toHuman(), Duration.fromObject({ weeks: 1, minutes: 5 }, { locale }).toHuman({ unitDisplay: 'short', listStyle: 'long' }),
    Info.months('long', { locale }).join(), Info.weekdays('short', { locale }).join(), Info.getStartOfWeek({ locale }), Info.getWeekendWeekdays({ locale }),
    Interval.after(local, { days: 3 }).toLocaleString(DateTime.DATE_MED), local.startOf('week', { useLocaleWeeks: true }).toISODate(),
    DateTime.fromFormat(local.toFormat('d MMMM yyyy'), 'd MMMM yyyy', { locale, zone: 'utc' }).toISO(), DateTime.fromFormat(local.toFormat('f'), 'f', { locale, zone: 'utc' }).toISO(),
  ]);
}
const isoTexts = `2024-03-05 2024-03-05T14:30 2024-03-05T14:30:15 2024-03-05T14:30:15Z 2024-03-05T14:30:15.1Z 2024-03-05T14:30:15.123456+05:30 2024-03-05T14:30:15.029-00:30
  2024-02-30T00:00:00Z 2024-02-29T24:00:00Z 2023-02-29 2024-13-01 2024-03-05T25:00:00Z 2024-03-05T14:60:00Z 0050-01-01T00:00:00Z 1800-01-01T00:00:00Z 2024-03-10T02:30:00
  2024-W10-2 20240305T1430 2024-03-05T14:30:15+99:99 2024-03-05T14:30:15[Asia/Tokyo] soon`.split(/\s+/);
for (const options of [{ zone: 'America/New_York' }, { zone: 'utc', locale: 'de' }, { zone: 'Asia/Tokyo', setZone: true }, { zone: 'Mars/Base' }]) {
  probe(`fromISO with ${JSON.stringify(options)}`, () => isoTexts.map(text => {
    const read = DateTime.fromISO(text, options);
    return [read.toISO(), read.zoneName, read.locale, read.invalidExplanation].join();
  }));
}
const steps = [{ days: 30 }, { day: -1 }, { hours: 24 }, { months: 1, days: 1 }, { years: 1, quarters: 1 }, { weeks: 2, minutes: 90 }, { days: 1.5 }, { months: 0.5 }, { seconds: 0.0005 },
  { days: '2' }, { days: undefined }, { Days: 1 }, { days: 1, day: 2 }, {}, 5000, Duration.fromISO('P1M'), { years: 1e6 }];
for (const text of ['2024-01-31T10:00', '2024-03-09T02:30', '2024-11-02T01:30', '0099-12-31T23:00']) {
  const start = DateTime.fromISO(text, { zone: 'America/New_York' });
  probe(`steps from ${text}`, () => steps.map(step => `${start.plus(step)} ${start.minus(step)}`));
  probe(`formats of ${text}`, () => ["yyyy-MM-dd HH:mm:ss.SSS", "d/M/y H'h'm 'o''clock'", "yy''MM", 'dd.MM.yyyy, hh:mm a', '', 'yyyyMMddHHmmss', "yyyy-MM-dd'T'HH:mmZZ", "Q 'open"].map(format => start.toFormat(format)));
}
// Chains of everyday calls, many of them near a change of offset.
const places = ['America/New_York', 'America/Sao_Paulo', 'Australia/Lord_Howe', 'Europe/London', 'utc', 'UTC-3:30', 'system'];
const units = 'year quarter month week day hour minute second millisecond'.split(' ');
const amounts = () => Object.fromEntries(Array.from({ length: 1 + random(2) }, () => [pick(units) + pick(['', 's']), pick([-13, -1, 0, 1, 2, 25])]));
const calls = [() => ['plus', amounts()], () => ['minus', amounts()], () => ['startOf', pick(units)], () => ['endOf', pick(units)], () => ['setZone', pick(places), pick([undefined, { keepLocalTime: true }])],
  () => ['set', { [pick(['month', 'day', 'hour', 'minute', 'year'])]: pick([0, 1, 2, 12, 31, 60, '3']) }], () => ['toUTC'], () => ['setLocale', pick(['de', 'pl', 'ar-EG', 'en-u-nu-deva'])]];
for (let round = 0; round < 400; round++) {
  const time = pick([1710054000000, 1730613600000, 1541300400000, 1712415600000, 1711846800000, 1706695200000, -1e12, -3e12]) + pick([0, -864e5, 864e5, 0]) + (random(9) - 4) * 18e5 + pick([0, 29, 0.5]);
  const zone = pick(places), chain = Array.from({ length: 3 }, () => pick(calls)()), unit = pick([...units, ['days', 'hours']]);
  const format = Array.from({ length: 4 }, () => pick([...tokens.split(' '), "'at'", "''", 'T', 'é'])).join(pick([' ', '', '-', '::']));
  probe(`chain ${round}`, () => {
    const start = round % 2 ? DateTime.fromMillis(time, { zone }) : DateTime.fromJSDate(new Date(time), { zone });
    const end = chain.reduce((moment, [name, ...given]) => moment[name](...given), start);
    return [end.toISO(), end.ts, end.toISODate(), end.toFormat(format), JSON.stringify(end.diff(start, unit).toObject()), end.diff(start).as('months'), end.diff(start, 'days').days, DateTime.fromISO(end.toISO(), { setZone: true }).ts,
      end.diff(start, `${unit}s`.replace('ss', 's').split(',')[0]).toISO(), DateTime.fromSQL(end.toISO()?.replace('T', ' ') ?? '', { zone }).ts].join('|');
  });
}
probe(() => [{ year: 2024 }, { year: 2024, month: 2, day: 30 }, { year: 2024, hour: 24 }, { year: 2024, month: 3, day: 10, hour: 2 }, { year: '2024', day: null }, { year: 50 }].map(values => `${DateTime.fromObject(values, { zone: places[0] })}`));
probe(() => [['5/3/24', 'd/M/yy'], ['x', 'd'], ['2024 +02:00', 'yyyy ZZ'], ['2024 Asia/Tokyo', 'yyyy z'], ['13 PM', 'H a']].map(given => {
  try {
    const read = DateTime.fromFormat(...given, { zone: 'utc', setZone: true });
    return `${read} ${read.invalidExplanation}`;
  } catch (error) {
    return error.message;
  }
}));
probe(() => [Object.keys(DateTime.fromISO('2024-03-05')), DateTime.fromISO('2024-03-05') instanceof DateTime, DateTime.fromMillis(0).equals(DateTime.fromSeconds(0))]);
probe(() => [0, 200].map(days => moment.plus({ days }).setLocale('fa').toFormat('yyyy MMMM d')));
probe(() => moment.plus({ fortnights: 1 }));
probe(() => moment.plus({ days: 'x' }));
probe(() => DateTime.fromISO(undefined).invalidReason);
probe(() => [moment.toFormat('yyyy dd', { numberingSystem: 'arab' }), moment.reconfigure({ outputCalendar: 'buddhist' }).toFormat('yyyy MM'), DateTime.invalid('no').toFormat('yyyy')]);
