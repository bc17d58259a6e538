exports.BufferWindowMemory = class {
  constructor(fields) {
    Object.assign(this, fields);
  }
};
