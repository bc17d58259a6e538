exports.createNodeAsTool = ({ node, context, handleToolInvocation }) => ({
  response: { name: node.name, description: context.getNodeParameter(), invoke: handleToolInvocation },
});
