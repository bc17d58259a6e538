exports.getSessionId = (context, item) => context.getNodeParameter('session', item);
