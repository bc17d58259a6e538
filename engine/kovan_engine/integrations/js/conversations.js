// Simple Memory: LangChain's window of messages, over a history in the engine's store.
import { libraryOfAi } from './installed.js';

const changesOfJobs = new WeakMap();

/** Stands in for the node's `supplyData`. */
export async function supplyConversation(index) {
  const { getSessionId, coerceSessionIdToString = (_, id) => String(id) } = libraryOfAi('./dist/utils/helpers.js');
  const session =
    this.node.typeVersion >= 1.2
      ? getSessionId(this, index)
      : coerceSessionIdToString(this, this.getNodeParameter('sessionKey', index), index);
  const turns = this.getNodeParameter('contextWindowLength', index);
  const memory = new (classes().Window)(new Conversation(this, String(session)), turns);
  return { response: libraryOfAi('@n8n/ai-utilities').logWrapper(memory, this) };
}

/**
 * Chat Memory Manager edits a conversation by reading it, clearing it, and adding back what is to stay. Done in that
 * order, a kill would lose all of it, and so would a message that came meanwhile. So a clearing that follows a reading
 * is held back as a *change*: it drops only the messages that were read and not added back, in one write.
 */
class Conversation {
  #context;
  #session;
  #changes;
  #read;

  constructor(context, session) {
    const { job } = context;
    this.#context = context;
    this.#session = session;
    if (!changesOfJobs.has(job)) changesOfJobs.set(job, new Map());
    this.#changes = changesOfJobs.get(job);
  }

  /** The last `count` messages, or with null all. */
  async latest(count) {
    await this.#finishChange();
    const { generation, entries } = await this.#ask('memory.latest', count);
    const messages = messageRules().mapStoredMessagesToChatMessages(entries.map(([, , stored]) => stored));
    if (count === null) this.#read = { generation, entries, messages: [...messages] };
    return messages;
  }

  async add(messages) {
    const change = this.#changes.get(this.#session);
    if (!change) return this.#append(messages, null);
    for (const message of messages) {
      if (!change.added.length && message === change.messages[change.kept]) change.kept++;
      else change.added.push(message);
    }
  }

  async clear() {
    await this.#finishChange();
    if (!this.#read) return this.#ask('memory.forget');
    this.#changes.set(this.#session, { ...this.#read, kept: 0, added: [] });
    this.#read = undefined;
    this.#context.job.closers.push(() => this.#finishChange());
  }

  async #finishChange() {
    const change = this.#changes.get(this.#session);
    if (!this.#changes.delete(this.#session)) return;
    const dropped = change.entries.slice(change.kept);
    const span = dropped.length ? [change.generation, dropped[0][0], dropped.at(-1)[1]] : null;
    if (span || change.added.length) await this.#append(change.added, span);
  }

  #append(messages, dropping) {
    const entries = messageRules().mapChatMessagesToStoredMessages(messages).map((stored) => [stored, '']);
    return this.#ask('memory.append', entries, dropping);
  }

  #ask(call, ...values) {
    return this.#context.ask(call, [this.#context.node.name, this.#session, ...values]);
  }
}

const messageRules = () => libraryOfAi('@langchain/core/messages');

let defined;

/** They extend LangChain's, which are loaded only when a node needs them. */
function classes() {
  if (defined) return defined;
  const { BaseListChatMessageHistory } = libraryOfAi('@langchain/core/chat_history');
  const { getInputValue, getOutputValue } = libraryOfAi('@langchain/core/memory');
  const { BufferWindowMemory } = libraryOfAi('@langchain/classic/memory');
  const { AIMessage, HumanMessage } = messageRules();

  class History extends BaseListChatMessageHistory {
    lc_namespace = ['kovan', 'history'];

    /** Nodes reach it through a proxy, so it can have no private fields. */
    constructor(conversation) {
      super();
      Object.defineProperty(this, 'conversation', { value: conversation });
      this.justSaved = undefined;
    }

    /** n8n asks for the whole history after each saved turn, only to record it. That one reading gets the turn. */
    async getMessages() {
      const { justSaved } = this;
      this.justSaved = undefined;
      return justSaved ?? this.conversation.latest(null);
    }

    async addMessage(message) {
      await this.conversation.add([message]);
    }

    async addMessages(messages) {
      await this.conversation.add(messages);
    }

    async clear() {
      await this.conversation.clear();
    }
  }

  class Window extends BufferWindowMemory {
    constructor(conversation, k) {
      const keys = { inputKey: 'input', outputKey: 'output', memoryKey: 'chat_history' };
      super({ ...keys, k, returnMessages: true, chatHistory: new History(conversation) });
    }

    /** A window of 0 is the whole history to LangChain, and a negative one all but its start. */
    async loadMemoryVariables(values) {
      const count = Math.trunc(this.k * 2);
      if (!(count > 0)) return super.loadMemoryVariables(values);
      return { [this.memoryKey]: await this.chatHistory.conversation.latest(Math.min(count, 2 ** 31)) };
    }

    /** In one write, so that two turns at once stay whole. */
    async saveContext(inputs, outputs) {
      const turn = [new HumanMessage(getInputValue(inputs, this.inputKey)), new AIMessage(getOutputValue(outputs, this.outputKey))];
      await this.chatHistory.addMessages(turn);
      this.chatHistory.justSaved = turn;
    }
  }

  return (defined = { Window });
}
