// A second click must not send a form twice.
const button = document.getElementById('submit-btn');
if (button) {
  button.form.addEventListener('submit', (event) => {
    if (button.ariaDisabled) event.preventDefault();
    button.ariaDisabled = 'true';
    // The page stays if the answer is a download, or if the person stops the request.
    setTimeout(() => (button.ariaDisabled = null), 15000);
  });
  addEventListener('pageshow', () => (button.ariaDisabled = null));
}

// While the workflow is at work, ask for its status. Unlike a reload, this outlasts a restart of the server.
const again = document.getElementById('again');
if (again) {
  const status = new URL(again.href);
  status.pathname += '/n8n-execution-status';
  const ask = async (pause) => {
    const text = await fetch(status).then((reply) => (reply.ok ? reply.text() : ''), () => '');
    if (['', 'new', 'running', 'waiting'].includes(text)) setTimeout(ask, pause, Math.min(pause * 1.2, 5000));
    else location.replace(again.href);
  };
  ask(300);
}
