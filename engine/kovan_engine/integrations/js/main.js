// The root of what runs in an integration package's process. The engine names one of these operations in each job.
import { authenticate, logIn, resolveCredential } from './credential-jobs.js';
import { describePackage } from './describe.js';
import { executeNode } from './execute.js';
import { useFolder } from './installed.js';
import { prepareNode } from './node-types.js';
import { useSubNodes } from './sub-nodes.js';
import { listen, pollTrigger } from './triggers.js';
import { answerWebhook, registerWebhooks } from './webhooks.js';

const OPERATIONS = { describePackage, prepareNode, executeNode, useSubNodes, resolveCredential, logIn, authenticate };
const TRIGGER_OPERATIONS = { pollTrigger, listen, registerWebhooks, answerWebhook };

export async function perform({ operation, ...job }, link) {
  useFolder(link.folder);
  return (OPERATIONS[operation] ?? TRIGGER_OPERATIONS[operation])(job, link);
}
