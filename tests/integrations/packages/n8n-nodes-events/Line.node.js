// A long-lived trigger: each line from a socket is an event, and is acknowledged with its execution's status.
const { once } = require('node:events');
const { connect } = require('node:net');
const { createInterface } = require('node:readline');

exports.Line = class {
  description = { name: 'line', version: 1, group: ['trigger'], inputs: [], outputs: ['main'], properties: [{ name: 'port' }] };

  async trigger() {
    const socket = connect(this.getNodeParameter('port'), '127.0.0.1');
    await once(socket, 'connect');
    socket.on('close', () => this.emitError(new Error('The line was cut'))).on('error', () => {});
    createInterface({ input: socket }).on('line', async (line) => {
      if (line === 'crash') process.abort();
      if (line === 'malformed') return this.emit([[{ json: {}, binary: 3 }]]);
      const [own, done] = [this.getWorkflowStaticData('node'), this.helpers.createDeferredPromise()];
      own.count = (own.count ?? 0) + 1;
      this.emit([[{ json: { line, count: own.count } }]], undefined, done);
      socket.write(`${line}: ${(await done.promise).status}\n`);
    });
    return { closeFunction: () => new Promise((resolve) => socket.removeAllListeners('close').end('goodbye\n', resolve)) };
  }
};
