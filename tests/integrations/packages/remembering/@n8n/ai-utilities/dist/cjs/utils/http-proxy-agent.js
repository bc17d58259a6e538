// Each pool is new, and is known by a number.
let made = 0;
exports.getProxyAgent = () => ({ number: ++made });
