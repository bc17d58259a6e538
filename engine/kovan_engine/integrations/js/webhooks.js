// A node's webhooks: telling the vendor of them, and answering their calls.
import { lacking } from './context.js';
import { sendableOutputs } from './execute.js';
import { bytesOf, isStream } from './files.js';
import { Request, Response } from './http-messages.js';
import { n8n } from './installed.js';
import { Job } from './job.js';
import { TriggerContext } from './triggers.js';

const NO_USERS = 'it has no accounts of n8n users';

/** `urls` has the address of each webhook, by its name. */
class HookContext extends TriggerContext {
  constructor(job, member, hook, { urls, ...facts }) {
    super(job, member, facts);
    this.getWebhookName = () => hook;
    this.getNodeWebhookUrl = this.getWebhookResourceUrl = (name) => urls[name];
  }

  getWebhookDescription(name) {
    return this.type.description.webhooks?.find((each) => each.name === name);
  }
}

class WebhookContext extends HookContext {
  validateCookieAuth = lacking('validateCookieAuth', NO_USERS);
  validateN8nOAuth2Token = lacking('validateN8nOAuth2Token', NO_USERS);

  constructor(job, member, hook, facts, request, response) {
    super(job, member, hook, facts);
    Object.assign(this, {
      getRequestObject: () => request,
      getResponseObject: () => response,
      getBodyData: () => request.body,
      getHeaderData: () => request.headers,
      getParamsData: () => request.params,
      getQueryData: () => request.query,
    });
    const refuse = this.nodeHelpers.copyBinaryFile;
    const copyBinaryFile = async (path, name, type) => this.helpers.prepareBinaryData(request.uploads.get(path) ?? refuse(), name, type);
    this.nodeHelpers = { ...this.nodeHelpers, copyBinaryFile };
  }

  // For n8n's audit log.
  logHitlResponse() {}
}

/** Makes each webhook known to the vendor unless it is already, or with `removes` takes it away. */
export function registerWebhooks({ name, urls, activation, removes, ...given }, link) {
  const job = new Job(given, link);
  return job.outcomeOf(async () => {
    for (const hook of Object.keys(urls)) {
      const context = new HookContext(job, job.members[name], hook, { urls, mode: removes ? 'internal' : 'trigger', activation });
      const call = (method) => context.type.webhookMethods?.[hook]?.[method]?.call(context);
      // Most nodes give false for any failure, and keep its cause to themselves.
      const isDone = removes ? await call('delete') : (await call('checkExists')) || (await call('create'));
      if (isDone === false) throw new Error(`The vendor did not ${removes ? 'remove' : 'accept'} the webhook ${urls[hook]}`);
    }
    return {};
  });
}

/** The `answer` is in the shape of `Answered` in `integrations/webhook_calls.py`. */
export function answerWebhook({ name, hook, request, urls, mode, ...given }, link) {
  const job = new Job(given, link);
  return job.outcomeOf(async () => {
    const response = new Response();
    const context = new WebhookContext(job, job.members[name], hook, { urls, mode }, new Request(request), response);
    const { type } = context;
    const result = (await (type instanceof n8n().Node ? type.webhook(context) : type.webhook.call(context))) ?? {};
    const { workflowData, webhookResponse, noWebhookResponse } = result;
    if (!response.writableEnded && (Buffer.isBuffer(webhookResponse) || isStream(webhookResponse))) {
      response.send(await bytesOf(webhookResponse));
    }
    const answer = {
      sent: response.sent(),
      response: webhookResponse === undefined || response.writableEnded ? [] : [webhookResponse],
      hasResponded: Boolean(noWebhookResponse) || response.writableEnded,
    };
    return { outputs: sendableOutputs(workflowData), answer };
  });
}
