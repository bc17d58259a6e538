"""The Chat Trigger with its page, and the Chat node. `docs/chat.md` is the manual."""
