for (const text of ['2024-03-10T01:59', '2024-03-10T02:30', '2024-03-10T03:00', '2024-11-03T01:30', '2024-11-03T02:00', 'July 4, 1976', '2024-07-04',
  '1950-06-01 12:00', '1901-01-01T00:00', '2037-07-01T12:00', '2090-07-01T12:00', '9999-07-01T12:00']) {
  probe(text, () => {
    const date = new Date(text);
    return [+date, String(date), date.toTimeString(), date.toDateString(), date.getTimezoneOffset(), date.getHours(), date.toLocaleString()];
  });
}
probe(() => [new Date(2024, 2, 10, 2, 30), new Date(2024, 10, 3, 1, 30), new Date(2024, 0), new Date(2024, 12, 0, 25)]);
probe(() => new Date(new Date(2024, 2, 9, 12).setDate(10)));
probe(() => new Date(new Date('2024-11-03T06:30Z').setHours(0, 0, 0, 0)));
probe(() => [Intl.DateTimeFormat().resolvedOptions().timeZone, new Date(0).toLocaleTimeString('en-US', { timeZoneName: 'short' })]);
probe(() => [require('moment')('2024-07-04 10:00').format(), require('luxon').DateTime.fromMillis(0, { zone: 'system' }).toISO()]);
