// Sends a question with two links, and waits for a click or for a form.
const waiting = (httpMethod) => ({ name: 'default', httpMethod, path: '={{ $nodeId }}', restartWebhook: true, isFullPath: true });

exports.Ask = class {
  description = {
    name: 'ask',
    version: 1,
    inputs: ['main'],
    outputs: ['main'],
    webhooks: [waiting('GET'), waiting('POST')],
    properties: [{ name: 'url' }, { name: 'question' }, { name: 'hasForm', default: false }, { name: 'limitMs', default: 0 }],
  };

  async execute() {
    const [yes, no] = ['true', 'false'].map((approved) => this.getSignedResumeUrl({ approved }));
    const body = { yes, no, resumeUrl: this.getWorkflowDataProxy(0).$execution.resumeUrl };
    await this.helpers.httpRequest({ method: 'POST', url: `${this.getNodeParameter('url', 0)}/questions`, body });
    const limitMs = this.getNodeParameter('limitMs', 0);
    await this.putExecutionToWait(new Date(limitMs ? Date.now() + limitMs : '3000-01-01'));
    return [this.getInputData()];
  }

  async webhook() {
    const question = this.getNodeParameter('question');
    if (!this.getNodeParameter('hasForm')) {
      return { webhookResponse: 'Noted', workflowData: [[{ json: { question, approved: this.getQueryData().approved } }]] };
    }
    if (this.getRequestObject().method === 'POST') {
      const { data, files } = this.getBodyData();
      const uploads = Object.keys(files).map((name) => [name, 'a file']);
      return { workflowData: [[{ json: { ...data, ...Object.fromEntries(uploads) } }]] };
    }
    const formFields = [
      { label: 'Why', isTextarea: true, inputRequired: 'form-required' },
      { label: 'Days', isMultiSelect: true, multiSelectOptions: [{ label: 'Mon' }, { label: 'Tue' }] },
    ];
    this.getResponseObject().render('form-trigger', { formTitle: question, formSubmittedHeader: 'Thank you', formFields });
    return { noWebhookResponse: true };
  }
};
