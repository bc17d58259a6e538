exports.HumanMessage = exports.AIMessage = class {
  constructor(content) {
    this.content = content;
  }
};
exports.mapChatMessagesToStoredMessages = exports.mapStoredMessagesToChatMessages = (messages) => messages;
