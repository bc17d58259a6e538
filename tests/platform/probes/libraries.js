probe('lodash', () => {
  const _ = require('lodash');
  return [_.groupBy([6.1, 4.2, 6.3], Math.floor), _.merge({ a: { b: 1 } }, { a: { c: 2 } }), _.camelCase('Größe der Tür'), _.template('<%= a %>!')({ a: 1 }), _.cloneDeep([new Map([[1, 2]])])[0].size,
    _.isBuffer(Buffer.of()), require('lodash/get')({ a: [{ b: 3 }] }, 'a[0].b'), require('lodash/fp').map(number => number + 1)([1])];
});
probe('cheerio', () => {
  const $ = require('cheerio').load('<ul><li class=a>One &amp; <b>two</b><li><a href="/x">Three</a></ul><table><td>4');
  $('li.a').addClass('b').append('<i>!</i>');
  return [$('li').map((_, element) => $(element).text()).get(), $('li:nth-child(2) > a').attr('href'), $.html(), require('cheerio').loadBuffer(Buffer.from('<meta charset=latin1><p>\xe9', 'latin1'))('p').text()];
});
probe('papaparse', () => {
  const papa = require('papaparse');
  return [papa.parse('\ufeffid;name\r\n1;"A;""b"""\r\n', { header: true, dynamicTyping: true, skipEmptyLines: true }).data, papa.unparse([{ a: 1, b: 'x,y' }])];
});
probe('ajv', () => {
  const check = new (require('ajv'))({ allErrors: true }).compile({ type: 'object', required: ['id'], properties: { tags: { type: 'array', uniqueItems: true, items: { $ref: '#/$defs/tag' } } }, $defs: { tag: { type: 'string', pattern: '^\\p{L}+$' } } });
  return [check({ id: 1, tags: ['é'] }), check({ tags: [1, 'a', 'a'] }), check.errors.map(error => `${error.instancePath} ${error.message}`)];
});
probe('js-yaml', () => {
  const yaml = require('js-yaml');
  return [yaml.load('a: &x [1, true, ~]\nb: *x\nc: |\n  text\n'), yaml.dump({ a: { b: ['1', 2] } })];
});
probe(() => require('lodash/package.json').name);
