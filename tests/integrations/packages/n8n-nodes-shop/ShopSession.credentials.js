exports.ShopSession = class {
  name = 'shopSession';
  properties = [
    { name: 'url', type: 'string', default: '' },
    { name: 'password', type: 'string', default: '', typeOptions: { password: true } },
    { name: 'session', type: 'hidden', default: '', typeOptions: { expirable: true } },
  ];

  preAuthentication({ url, password }) {
    return this.helpers.httpRequest({ method: 'POST', url: `${url}/sessions`, body: { password } });
  }

  async authenticate({ session }, options) {
    return { ...options, headers: { ...options.headers, Authorization: `Session ${session}` } };
  }
};
