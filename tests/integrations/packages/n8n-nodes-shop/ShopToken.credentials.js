exports.ShopToken = class {
  name = 'shopToken';
  properties = ['grantType', 'accessTokenUrl', 'clientId', 'clientSecret'].map((name) => ({ name, type: 'string', default: '' }));
};
