const locales = `en-US en-GB en-CA en-AU en-IN de-DE de-CH de-AT fr-FR fr-CA es-ES es-MX es-AR pt-BR pt-PT it-IT nl-NL sv-SE da-DK nb-NO fi-FI pl-PL cs-CZ hu-HU ro-RO
  ru-RU uk-UA tr-TR el-GR he-IL ar-EG ar-SA fa-IR hi-IN th-TH vi-VN id-ID ja-JP ko-KR zh-CN zh-TW`.split(/\s+/);
const n = 'numeric', two = '2-digit';
const forms = [{}, { dateStyle: 'full', timeStyle: 'long' }, { dateStyle: 'long' }, { dateStyle: 'medium', timeStyle: 'medium' }, { dateStyle: 'short', timeStyle: 'short' },
  { weekday: 'long', year: n, month: 'long', day: n }, { weekday: 'short', month: 'short', day: n }, { year: n, month: 'short', day: two }, { year: n, month: 'long' }, { month: 'long' },
  { year: n, month: two, day: two, hour: two, minute: two, second: two }, { hour: two, minute: two }, { hour: n, minute: two, hour12: true }, { hour: two, minute: two, hour12: false },
  { year: n, month: 'long', day: n, hour: n, minute: n, timeZoneName: 'short' }, { timeStyle: 'short', hour12: false }, { timeStyle: 'short', hour12: true }, { year: two, month: n, day: n }, { year: n, month: two }];
const date = new Date('2024-09-03T00:07:09.045+02:00');
for (const locale of locales) {
  probe(locale, () => [...forms.map(form => date.toLocaleString(locale, { ...form, timeZone: 'Europe/Paris' })), date.toLocaleDateString(locale), date.toLocaleTimeString(locale)]);
}
const odd = [{ era: 'long' }, { hourCycle: 'h24', hour: n }, { hourCycle: 'h11', hour: n }, { dayPeriod: 'long', hour: n }, { minute: two }, { minute: two, second: two }, { fractionalSecondDigits: 2, second: n },
  ...['short', 'long', 'shortOffset', 'longOffset', 'shortGeneric', 'longGeneric'].map(timeZoneName => ({ timeZoneName, timeZone: 'America/Denver' })), { timeZoneName: 'long' }, { timeZoneName: 'longOffset' }, { timeZoneName: 'shortOffset' },
  { timeZone: 'Atlantic/Azores', timeZoneName: 'short' }, { timeZone: 'Africa/Accra', timeZoneName: 'short' }, { timeZone: '+00:00', timeZoneName: 'short' },
  { timeZone: '+05:30', timeZoneName: 'short' }, { timeZone: 'asia/kolkata' }, { timeZone: 'GMT', timeZoneName: 'short' }, { timeZone: 'EST', timeZoneName: 'short' }, { calendar: 'japanese', dateStyle: 'long' }, { calendar: 'hebrew' },
  { calendar: 'iso8601' }, { calendar: 'islamic', month: 'long' }, { numberingSystem: 'arab' }, { month: 'narrow', weekday: 'narrow' }, { dateStyle: 'short', timeStyle: 'full' }, { month: undefined, unknown: 1 },
  { month: 'wide' }, { timeZone: 'Mars/Base' }, { timeZone: '' }, { dateStyle: 'short', year: n }, { fractionalSecondDigits: 4 }, { calendar: '!' }, { hour12: 'false', hour: n }, { timeZone: null }];
for (const options of odd) {
  probe(JSON.stringify(options), () => {
    const format = new Intl.DateTimeFormat('en-US', options);
    return [format.format(date), format.formatToParts(date).map(part => `${part.type}=${part.value}`).join('|'), JSON.stringify(format.resolvedOptions())];
  });
}
for (const locale of ['en-u-hc-h23', 'th-u-ca-gregory-nu-thai', 'EN-us', 'xx', 'no', 'iw', 'de-XX', 'sr-Latn', 'default', 'en_US', '', 'e', ['xx', 'fr'], [], null, 5, [5]]) {
  probe(`locale ${JSON.stringify(locale)}`, () => [date.toLocaleString(locale), Intl.DateTimeFormat(locale).resolvedOptions().locale]);
}
probe(() => [-8.64e15, -1e14, -62135596800001, -2e13, -1, 8.64e15].map(time => new Date(time).toLocaleString('en-US', { era: 'short' })));
probe(() => date.toLocaleDateString('en-US', { timeStyle: 'short' }));
probe(() => [date.toLocaleDateString('en-US', { hour: n }), date.toLocaleTimeString('en-US', { weekday: 'long' }), [date, 1234.5, null].toLocaleString('de')]);
probe(() => Intl.DateTimeFormat().format(NaN));
probe(() => Intl.DateTimeFormat().format('2024-01-01'));
probe(() => [0, 36e5, 1e9, 1e11].map(span => new Intl.DateTimeFormat('en', { dateStyle: 'medium', timeStyle: 'short' }).formatRange(date, +date + span)));
probe(() => new Intl.DateTimeFormat('de', { month: 'long', day: n }).formatRangeToParts(date, +date + 1e9));
probe(() => [[date].map(new Intl.DateTimeFormat('sv').format), Intl.DateTimeFormat.supportedLocalesOf(['de', 'xx', 'zh-TW']), `${Intl.DateTimeFormat()}`, Intl.DateTimeFormat() instanceof Intl.DateTimeFormat]);
