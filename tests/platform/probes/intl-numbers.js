const places = `en-US:USD en-GB:GBP en-CA:USD en-AU:AUD en-IN:INR en-ZA:ZAR de-DE:EUR de-CH:CHF de-AT:EUR fr-FR:EUR fr-CH:CHF fr-CA:CAD it-CH:CHF es-ES:EUR es-MX:MXN es-CO:COP es-CL:CLP es-AR:ARS
  pt-BR:BRL pt-PT:EUR it-IT:EUR nl-NL:EUR sv-SE:SEK da-DK:DKK nb-NO:NOK pl-PL:PLN cs-CZ:CZK hu-HU:HUF ru-RU:RUB uk-UA:UAH tr-TR:TRY he-IL:ILS ar-EG:EGP ar-AE:AED fa-IR:IRR hi-IN:INR th-TH:THB vi-VN:VND
  id-ID:IDR ur-PK:PKR ja-JP:JPY ko-KR:KRW zh-CN:CNY zh-TW:TWD en-US:KWD`.split(/\s+/);
for (const place of places) {
  const [locale, currency] = place.split(':');
  const forms = [{}, { style: 'currency', currency }, { style: 'percent', maximumFractionDigits: 1 }, { notation: 'compact' }, { style: 'unit', unit: 'kilometer-per-hour' }, { style: 'currency', currency, currencyDisplay: 'name' }];
  probe(place, () => forms.map(form => [1234.5, -12345678.905].map(number => number.toLocaleString(locale, form)).join(' | ')));
}
const numbers = [0, -0, 1, -1, 0.5, 1.005, 2.5, -0.0004, 0.000001, 1e-7, 0.045, 0.995, 9.9995, 99.5, 999999.9996, 1000, 0.1 + 0.2, 123456789012345680, 1e21, 1.7e308, NaN, -Infinity, 12345678901234567890n];
while (numbers.length < 40) numbers.push((random(2e9) - 1e9) / 10 ** random(12));
const usd = { style: 'currency', currency: 'usd' };
for (const options of [{}, { maximumFractionDigits: 0 }, { minimumFractionDigits: 2 }, { minimumFractionDigits: 1, maximumFractionDigits: 2 }, { maximumFractionDigits: 20 }, { minimumIntegerDigits: 5 }, { useGrouping: false },
  { useGrouping: 'min2' }, { style: 'percent' }, { style: 'percent', minimumFractionDigits: 2 }, { style: 'percent', maximumFractionDigits: 3 }, usd, { ...usd, maximumFractionDigits: 0 }, { ...usd, currencySign: 'accounting' }, { ...usd, currencyDisplay: 'code' },
  { ...usd, notation: 'compact' }, { signDisplay: 'always' }, { signDisplay: 'exceptZero' }, { signDisplay: 'never' }, { maximumSignificantDigits: 3 }, { notation: 'scientific' }, { notation: 'engineering' },
  { notation: 'compact', compactDisplay: 'long', maximumFractionDigits: 1 }, { roundingMode: 'halfEven', maximumFractionDigits: 0 }, { roundingIncrement: 5, minimumFractionDigits: 2, maximumFractionDigits: 2 },
  { ...usd, trailingZeroDisplay: 'stripIfInteger' }, { roundingPriority: 'lessPrecision', maximumSignificantDigits: 2 }, { style: 'unit', unit: 'megabyte', unitDisplay: 'long' }, { numberingSystem: 'deva' }, { minimumFractionDigits: '2' },
  { style: 'currency' }, { style: 'money' }, { ...usd, currency: 'dollar' }, { style: 'unit', unit: 'parsec' }, { maximumFractionDigits: 101 }, { minimumFractionDigits: 3, maximumFractionDigits: 1 }, { minimumFractionDigits: NaN }]) {
  probe(JSON.stringify(options), () => {
    const format = new Intl.NumberFormat('en-US', options);
    return [JSON.stringify(format.resolvedOptions()), format.formatToParts(-1234.5).map(part => `${part.type}=${part.value}`).join('|'), ...numbers.map(number => format.format(number).slice(0, 40))];
  });
}
probe(() => ['1234.5', '12345678901234567890.125', ' 7 ', '1e3', '0x10', 'x', '', null, undefined, true, [5]].map(new Intl.NumberFormat().format));
probe(() => [new Intl.NumberFormat('en', usd).formatRange(3, 5), new Intl.NumberFormat('de').formatRangeToParts(3, 3), Intl.NumberFormat().formatToParts(NaN)]);
probe(() => [(10n ** 30n).toLocaleString('de'), new Float32Array([1000.5]).toLocaleString('de'), Object(1e4).toLocaleString()]);
for (const locale of ['en', 'fr', 'ru', 'pl', 'ar', 'ja']) {
  probe(`plurals in ${locale}`, () => [{}, { type: 'ordinal' }, { minimumFractionDigits: 1 }].map(options => {
    const rules = new Intl.PluralRules(locale, options);
    return `${[0, 1, 1.5, 2, 3, 5, 11, 21, 1e6].map(number => rules.select(number))} ${rules.resolvedOptions().pluralCategories}`;
  }));
}
probe(() => [new Intl.PluralRules().resolvedOptions(), new Intl.PluralRules('sl').selectRange(102, 201)]);
