const letters = [...'aAbBcChHeEéÉèêëiIıİoOöÖsSßzZåÅäæñnNlL0123456789  -_.,/&\'яЯеёйиαάΩ€’', 'e\u0301', '中', '文', '😀', '\0', '²', 'ch', 'aa', '007'];
const words = Array.from({ length: 150 }, () => Array.from({ length: random(4) }, () => pick(letters)).join(''));
words.push(...'a A á Á ab aB Ab áb a1 a01 a2 A2 a10 a1b a1B cote coté côte côté'.split(' '));
for (const [locale, options] of [...'en de sv da tr cs es fr-CA pl ru el zh ja th de-u-co-phonebk en-u-kn'.split(' ').map(locale => [locale]), ...[{ numeric: true }, { numeric: true, sensitivity: 'base' },
  { sensitivity: 'base' }, { sensitivity: 'accent' }, { sensitivity: 'case' }, { caseFirst: 'upper' }, { ignorePunctuation: true }, { usage: 'search' }, { sensitivity: 'loud' }].map(options => ['de-DE', options])]) {
  probe(`order in ${locale} ${JSON.stringify(options)}`, () => {
    const sorted = [...words].sort((a, b) => a.localeCompare(b, locale, options));
    const collator = new Intl.Collator(locale, options);
    return [sorted.map((word, index) => (index && collator.compare(sorted[index - 1], word) === 0 ? '=' : '<') + word).join(''), JSON.stringify(collator.resolvedOptions())];
  });
}
probe(() => ['a'.localeCompare(), 'a'.localeCompare(null), '10'.localeCompare(9), ''.localeCompare(''), 'a\ud83d'.localeCompare('a'), 'é'.localeCompare('e\u0301')]);
probe(() => ['İI'.toLocaleLowerCase('tr-TR'), 'iß'.toLocaleUpperCase('de'), 'άλφα'.toLocaleUpperCase('el'), 'I'.toLocaleLowerCase(), 'i'.toLocaleUpperCase(['az', 'en'])]);
for (const locale of ['en', 'en-GB', 'de', 'fr', 'es', 'pt-BR', 'ru', 'ja']) {
  probe(`lists in ${locale}`, () => [{}, { type: 'disjunction' }, { type: 'unit', style: 'narrow' }, { style: 'short' }].flatMap(options =>
    [[], ['a'], ['a', 'i'], ['a', 'b', 'c']].map(list => new Intl.ListFormat(locale, options).format(list))));
  probe(`relative times in ${locale}`, () => [{}, { numeric: 'auto' }, { style: 'short' }, { style: 'narrow', numeric: 'auto' }].map(options =>
    [[-1, 'day'], [0, 'second'], [-0, 'hours'], [2, 'days'], [1.5, 'week'], [-1234, 'year'], [1, 'quarter']].map(given => new Intl.RelativeTimeFormat(locale, options).format(...given)).join()));
  probe(`names in ${locale}`, () => Object.entries({ region: 'US DE 419 QQ gb', language: 'fr en-GB zh-Hant pt-BR xx', currency: 'EUR usd XYZ', script: 'Latn', calendar: 'gregory', dateTimeField: 'weekOfYear' })
    .flatMap(([type, codes]) => [{}, { style: 'short', fallback: 'none' }].map(options => codes.split(' ').map(code => new Intl.DisplayNames(locale, { type, ...options }).of(code)).join())));
}
probe(() => [new Intl.ListFormat().formatToParts(['😀', 'b', 'c']), new Intl.RelativeTimeFormat('en').formatToParts(-1234.5, 'days'), new Intl.RelativeTimeFormat('en').resolvedOptions()]);
probe(() => new Intl.ListFormat().format([1]));
probe(() => new Intl.RelativeTimeFormat().format(1, 'fortnight'));
probe(() => new Intl.RelativeTimeFormat().format(NaN, 'day'));
probe(() => new Intl.DisplayNames('en', { type: 'region' }).of('USA'));
probe(() => new Intl.DisplayNames('en'));
probe(() => Intl.ListFormat());
for (const granularity of ['grapheme', 'word', 'sentence']) {
  probe(granularity, () => [...new Intl.Segmenter('en', { granularity }).segment('Hi 👨‍👩‍👧 e\u0301. It’s 3.5! 今日は晴れ')].map(({ segment, index, isWordLike }) => `${segment} ${index} ${isWordLike}`));
}
probe(() => [new Intl.Segmenter().segment('a😀b').containing(2), [...new Intl.Segmenter().segment('')]]);
for (const [name, options] of [['en'], ['zh-TW'], ['ar-EG'], ['de-CH-u-co-phonebk-kn'], ['iw', { region: 'IL', hourCycle: 'h12', numeric: true }], ['en_US']]) {
  probe(`Locale ${name}`, () => {
    const locale = new Intl.Locale(name, options);
    return [`${locale} ${locale.maximize()} ${locale.minimize()}`, ...'baseName language script region numeric collation hourCycle weekInfo textInfo calendars hourCycles numberingSystems timeZones'.split(' ').map(key => locale[key]), (1234.5).toLocaleString(locale)];
  });
}
probe(() => Intl.getCanonicalLocales(['EN-us', 'zh-hant-tw', 'in', 'en-US']));
probe(() => ['timeZone', 'currency', 'unit', 'calendar'].map(key => Intl.supportedValuesOf(key).slice(0, 3)));
