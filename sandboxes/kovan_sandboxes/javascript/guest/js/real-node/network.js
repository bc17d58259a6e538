// Makes `net`, and so `tls`, `http` and all that is built on them, use the runner's connections (protocol/network.py).
//
// The sandbox cannot make a socket. So as a `net.Socket` connects, its empty TCP handle is opened on the stream that the
// runner sends, and Node is told that it has connected. Node has no public way to do that, nor to take a descriptor.
import dns from 'node:dns';
import net from 'node:net';
import process from 'node:process';

import { callHost } from '../core/host.js';
import { request } from '../core/requests.js';

const HANDLES = 5; // the descriptor on which streams arrive, in the form of Node's IPC channel
const TLS_OPTIONS = 'ca cert ciphers crl ecdhCurve key maxVersion minVersion pfx secureOptions secureProtocol sigalgs';

const awaitedStreams = new Map();
const namesOfAddresses = new Map(); // the runner wants the name, also from code that has looked it up first
let channel;
let announce;

/** `hook` gives a promise, for which each connection waits. */
export function beforeConnecting(hook) {
  announce = hook;
}

function streamFor(number) {
  if (!channel) {
    require('node:child_process')._forkChild(HANDLES, 'json');
    process.on('message', (arrived, handle) => awaitedStreams.get(arrived)(handle));
    ({ channel } = process);
    delete process.send; // packages take it for a sign that they have a parent to talk to
  }
  channel.ref();
  return new Promise((resolve) => awaitedStreams.set(number, resolve)).finally(() => {
    awaitedStreams.delete(number);
    if (!awaitedStreams.size) channel.unref();
  });
}

const systemError = ({ code, message }, syscall, facts) =>
  Object.assign(new Error(`${syscall} ${code} ${Object.values(facts).join(':')}. ${message}`), { code, syscall }, facts);

const described = (address) => ({ address, family: net.isIP(address) });

/** Gives the peer's address once the socket's handle is connected to it. */
async function attach(socket, host, port) {
  if (announce) await announce();
  const number = callHost('network.connect', namesOfAddresses.get(host) ?? host, port);
  const stream = await streamFor(number);
  const tcp = socket._handle?._parent ?? socket._handle; // a TLS handle wraps it
  if (!tcp) {
    stream.close();
    throw { code: 'ECANCELED', message: 'The socket was closed.' };
  }
  tcp.open(stream.fd); // the TCP handle now closes the descriptor, so `stream` is left open
  const reached = await request('network.status', [number]);
  const peer = described(net.isIP(reached) ? reached : '0.0.0.0'); // only a proxy knows the address of a name it was given
  tcp.connect = tcp.connect6 = (attempt) => (process.nextTick(() => attempt.oncomplete(0, tcp, attempt, true, true)), 0);
  tcp.getpeername = (found) => (Object.assign(found, { address: peer.address, family: `IPv${peer.family}`, port }), 0);
  reportResets(socket, number);
  return peer;
}

/** A stream ends in the same way whether the peer closed it or it broke. Only the runner knows which. */
function reportResets(socket, number) {
  const { push } = socket;
  socket.push = (chunk, encoding) => {
    if (chunk !== null) return push.call(socket, chunk, encoding);
    request('network.status', [number]).then(
      () => (push.call(socket, null), socket.read(0)),
      ({ code }) => socket.destroy(Object.assign(new Error(`read ${code}`), { code, syscall: 'read' })),
    );
    return false;
  };
}

const { connect } = net.Socket.prototype;

Object.assign(net.Socket.prototype, {
  connect(...values) {
    const [options, listener] = Array.isArray(values[0]) ? values[0] : net._normalizeArgs(values);
    if (options.path) return connect.apply(this, values);
    const [host, port] = [options.host || 'localhost', Number(options.port)];
    // Node calls `lookup` for any name, once it has checked the options and made the handle.
    const lookup = (name, hints, done) => {
      this._host = host;
      attach(this, host, port).then(
        ({ address, family }) => done(null, address, family),
        (problem) => done(systemError(problem, 'connect', { address: host, port })),
      );
    };
    const local = { localAddress: undefined, localPort: undefined, autoSelectFamily: false };
    return connect.call(this, { ...options, ...local, host: 'granted', lookup }, ...(listener ? [listener] : []));
  },
  // The runner sets these on the real socket.
  setNoDelay() {
    return this;
  },
  setKeepAlive() {
    return this;
  },
  // Node 24's own `fetch` calls this, and the local socket that stands in for TCP would refuse it.
  setTypeOfService() {
    return this;
  },
});

async function addressesOf(hostname, family) {
  if (net.isIP(hostname)) return [described(hostname)];
  let problem = { code: 'ENOTFOUND', message: 'It has no such address.' };
  const addresses = await request('network.lookUp', [hostname]).catch((failure) => ((problem = failure), []));
  const found = addresses.map(described).filter((one) => !family || `${family}`.endsWith(one.family));
  if (!found.length) throw systemError(problem, 'getaddrinfo', { hostname });
  for (const { address } of found) namesOfAddresses.set(address, hostname);
  return found;
}

const resolver = (family) => async (hostname) => (await addressesOf(hostname, family)).map(({ address }) => address);
const recordsOf = (kind) => (hostname) =>
  request('network.records', [kind, hostname]).catch((problem) => {
    throw systemError(problem, `query${kind}`, { hostname });
  });
const BY_KIND = { __proto__: null, A: resolver(4), AAAA: resolver(6), SRV: recordsOf('SRV'), TXT: recordsOf('TXT') };

async function resolve(hostname, kind) {
  const ofKind = BY_KIND[typeof kind === 'string' ? kind : 'A'];
  if (ofKind) return ofKind(hostname);
  const message = 'A sandbox can look up only A, AAAA, SRV and TXT records.';
  throw systemError({ code: 'ENOTIMP', message }, `query${kind}`, { hostname });
}

const RESOLVERS = { resolve, resolve4: BY_KIND.A, resolve6: BY_KIND.AAAA };
for (const kind of ['Any', 'Caa', 'Cname', 'Mx', 'Naptr', 'Ns', 'Ptr', 'Soa', 'Srv', 'Txt']) {
  RESOLVERS[`resolve${kind}`] = (hostname) => resolve(hostname, kind.toUpperCase());
}

dns.promises.lookup = async (hostname, options) => {
  const found = await addressesOf(hostname, options?.family ?? (typeof options === 'number' ? options : 0));
  return options?.all ? found : found[0];
};
dns.lookup = (hostname, options, callback = options) =>
  void dns.promises
    .lookup(hostname, options)
    .then((found) => (options.all ? callback(null, found) : callback(null, found.address, found.family)), callback);
dns.lookup[Symbol.for('nodejs.util.promisify.custom')] = dns.promises.lookup;
for (const [name, find] of Object.entries(RESOLVERS)) {
  dns.promises[name] = dns.promises.Resolver.prototype[name] = find;
  dns[name] = dns.Resolver.prototype[name] = (hostname, options, callback = options) =>
    void find(hostname, options).then((found) => callback(null, found), callback);
}

let isTrusting = false;

/** Call before anything that may use TLS. It is not done ahead, because a start-up snapshot cannot hold `tls`. */
export function trustOperatorsAuthorities() {
  if (isTrusting) return;
  isTrusting = true;
  const tls = require('node:tls');
  const { createSecureContext } = tls;
  let authorities;
  let usualContext;
  // Reading them takes longer than a handshake, so connections with no options of their own share a context.
  tls.createSecureContext = (options = {}) => {
    const ca = options.ca ?? ((authorities ??= callHost('network.authorities')) || undefined);
    const isUsual = TLS_OPTIONS.split(' ').every((name) => !options[name] || options[name] === tls.DEFAULT_CIPHERS);
    return isUsual ? (usualContext ??= createSecureContext({ ca })) : createSecureContext({ ...options, ca });
  };
}
