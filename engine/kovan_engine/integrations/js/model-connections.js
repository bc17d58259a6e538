// n8n makes a new pool of connections each time that it asks for a model, so each call of one pays for a TLS handshake.
// Here the nodes of this process, which serves one tenant, share a pool if they have the same time limits.
import { makerOfModelPools } from './installed.js';

const MOST_POOLS = 32;

let isSharing = false;

/** Call it after loading a node, which may be the first to have loaded that maker. */
export function shareModelConnections() {
  const maker = !isSharing && makerOfModelPools();
  if (!maker) return;
  isSharing = true;
  const { getProxyAgent: makePool } = maker;
  const pools = new Map();
  // The address only chooses a proxy, and the filter passes everything. Both are the runner's business here.
  maker.getProxyAgent = (address, timeouts, filter) => {
    const key = JSON.stringify(timeouts);
    const pool = pools.get(key) ?? makePool(address, timeouts, filter);
    if (pools.size < MOST_POOLS) pools.set(key, pool);
    return pool;
  };
}
