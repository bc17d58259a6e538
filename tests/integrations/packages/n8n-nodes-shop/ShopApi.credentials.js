exports.ShopApi = class {
  name = 'shopApi';
  properties = [
    { name: 'url', type: 'string', default: '' },
    { name: 'key', type: 'string', default: '', typeOptions: { password: true } },
    { name: 'pin', type: 'string', default: '', typeOptions: { password: true } },
    { name: 'scheme', type: 'string', default: 'Key' },
  ];
  authenticate = { type: 'generic', properties: { headers: { Authorization: '={{$credentials.scheme}} {{$credentials.key}}' } } };
  test = { request: { baseURL: '={{$credentials.url}}', url: '/orders/1' } };
};
