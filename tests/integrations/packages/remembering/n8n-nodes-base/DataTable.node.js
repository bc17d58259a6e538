// Only describes the tool: kovan's own node runs it.
exports.DataTable = class {
  description = { name: 'dataTable', description: 'Keeps rows', version: 1, usableAsTool: true, inputs: ['main'], properties: [] };
};
