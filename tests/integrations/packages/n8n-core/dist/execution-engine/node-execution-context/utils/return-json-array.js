exports.returnJsonArray = (given) => [given].flat().map((json) => ({ json }));
