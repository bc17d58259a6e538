exports.BaseListChatMessageHistory = class {};
