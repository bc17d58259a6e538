// A task cannot move to Node once it has had an effect. So before its first call, a class of Node's that the code will
// construct only later counts now. The host does the same for modules.
import { callHost } from '../core/host.js';
import { beforeFirstCall } from '../core/requests.js';
import { userScripts } from '../core/user-code.js';
import { isOnlyInNode } from '../platform/node-errors.js';

const CONSTRUCTED = /\bnew ([A-Z]\w+)\(/g;

function constructsClassOfNodes(code) {
  const isOwn = (name) => new RegExp(`\\b(?:class|function|const|let|var) ${name}\\b`).test(code);
  return [...code.matchAll(CONSTRUCTED)].some(([, name]) => isOnlyInNode(name) && !isOwn(name));
}

beforeFirstCall(() => [...userScripts.values()].some(constructsClassOfNodes) && callHost('needsNode'));
