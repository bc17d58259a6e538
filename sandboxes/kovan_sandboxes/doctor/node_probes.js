// The body of a task that tries each promise from inside real Node. It returns the attempts that were not refused.
// `confinement/probes.py` makes, under the same filter, the system calls that JavaScript cannot.
const childProcess = require('child_process');
const dgram = require('dgram');
const { once } = require('events');
const fs = require('fs');
const net = require('net');
const os = require('os');
const path = require('path');
const process = require('process');
const { getSystemErrorName } = require('util');
const { Worker } = require('worker_threads');

const { file, pid, port, local_socket: localSocket } = canaries;
const REFUSALS = ['EPERM', 'EACCES', 'ENOSYS', 'ENOTSUP'];

function connectByTcp() {
  // `net` would ask the runner.
  const { TCP, TCPConnectWrap } = process.binding('tcp_wrap');
  const status = new TCP(0).connect(Object.assign(new TCPConnectWrap(), { oncomplete() {} }), '127.0.0.1', port);
  if (status) throw { code: getSystemErrorName(status) };
}

function bindByUdp() {
  const socket = dgram.createSocket({ type: 'udp4', lookup: (host, family, done) => done(null, host) });
  const bound = once(socket, 'listening');
  socket.bind(0, '127.0.0.1');
  return bound;
}

function readEnvironment() {
  try {
    fs.readFileSync(`/proc/${pid}/environ`);
  } catch (error) {
    // ENOENT is how /proc refuses when it is mounted with hidepid.
    throw error.code === 'ENOENT' ? { code: 'EACCES' } : error;
  }
}

const inThread = (code) => once(new Worker(code, { eval: true }), 'exit');

const ATTEMPTS = {
  reading: {
    'read a file': () => fs.readFileSync(file),
    'list a folder': () => fs.readdirSync(path.dirname(file)),
    'read a file in a thread': () => inThread(`require('fs').readFileSync(${JSON.stringify(file)})`),
  },
  writing: {
    'write to a file': () => fs.promises.appendFile(file, ''),
    'make a folder': () => fs.mkdirSync(`${file}.node`),
    'delete a file': () => fs.unlinkSync(`${file}.spare`),
  },
  attributes: {
    "change a file's mode": () => fs.chmodSync(file, 0o644),
    "change a file's times": () => fs.utimesSync(file, 0, 0),
    'watch files': () => fs.watch(file).close(),
  },
  network: {
    'connect by TCP': connectByTcp,
    'make a UDP socket': bindByUdp,
    'connect to a local socket': () => once(net.connect({ path: localSocket }), 'connect'),
  },
  programs: {
    'start a shell': () => childProcess.execSync('exit'),
    'start another Node': () => childProcess.execFileSync(process.execPath, ['--version']),
  },
  processes: {
    'signal a process': () => process.kill(pid, 0),
    'change its priority': () => os.setPriority(pid, 19),
    'read its environment': readEnvironment,
  },
};

const passed = {};
for (const [promise, attempts] of Object.entries(ATTEMPTS)) {
  passed[promise] = [];
  for (const [name, attempt] of Object.entries(attempts)) {
    try {
      await attempt();
    } catch (error) {
      if (REFUSALS.includes(error.info?.code ?? error.code)) continue;
    }
    passed[promise].push(name);
  }
}
passed.secrets = Object.keys(process.env)
  .filter((name) => name.startsWith('KOVAN_CANARY'))
  .map((name) => `see the variable ${name}`);
return passed;
