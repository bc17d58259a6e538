// n8n keeps Simple Memory and the Simple Vector Store in its heap. Here the engine keeps them: `integrations/memories.py`.
import { supplyConversation } from './conversations.js';
import { withStoredVectors } from './vector-stores.js';

const AI = '@n8n/n8n-nodes-langchain';

/** The node's type, with the engine's store behind it if it is one of these. */
export function withStoredMemory(node, type) {
  if (node.type === `${AI}.memoryBufferWindow`) return Object.create(type, { supplyData: { value: supplyConversation } });
  return node.type.startsWith(`${AI}.vectorStoreInMemory`) ? withStoredVectors(type) : type;
}
