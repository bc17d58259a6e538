exports.ModelApi = class {
  name = 'modelApi';
  properties = [{ name: 'key', type: 'string', default: '', typeOptions: { password: true } }];
};
