// Node's own `fetch` for the hosts that the operator has listed. For others it uses `helpers.httpRequest`, as in wasm,
// so that code which has moved here reaches all that it did there.
import { isUtf8 } from 'node:buffer';

import { checkMayFetch, fetchThroughHelper } from '../core/helper-fetch.js';

function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    signal.addEventListener('abort', () => reject(signal.reason));
    promise.then(resolve, reject);
  });
}

/** Whether the runner refused the first connection, so that nothing has been sent. */
function wasRefused({ cause }, { hostname, port, protocol }) {
  const isFirstHost = cause?.address === hostname.replace(/^\[|]$/g, '');
  return isFirstHost && cause.code === 'EACCES' && cause.port === Number(port || (protocol === 'https:' ? 443 : 80));
}

export function fetchWith(nodesFetch) {
  return async function fetch(resource, init) {
    checkMayFetch();
    require('./network.js').trustOperatorsAuthorities();
    const asked = new Request(resource, init);
    const url = new URL(asked.url);
    let refusal;
    try {
      return await nodesFetch(asked.clone(), { dispatcher: init?.dispatcher });
    } catch (error) {
      if (!wasRefused(error, url)) throw error;
      refusal = error.cause.message;
    }
    const body = asked.body ? Buffer.from(await asked.arrayBuffer()) : undefined;
    const unavailable = (what) => new TypeError(`${what} needs a connection of its own: ${refusal}`);
    const sent = { url, method: asked.method, headers: new Headers(asked.headers), body };
    return fetchThroughHelper(sent, asked, { URL, Response, isUtf8, unlessAborted, unavailable });
  };
}
