defaults:
  clock: 2026-03-02T15:00:00Z

tests:
  - name: a small order is charged
    input:
      body: {id: 7, amount: 100}
    http:
      - request: POST https://pay.example.com/charges
        reply: {status: 201, body: {id: ch_1}}
    expect:
      requests:
        - request: POST https://pay.example.com/charges
          body: {order: 7, amount: 120, due: 2026-03-16}
      response: {status: 200, body: {charge: ch_1}}

  - name: a large order is held for a review
    input:
      body: {id: 8, amount: 5000}
    pins:
      Ask in Slack: {ok: true}
    expect:
      path: [Webhook, Add tax, "Large?", Ask in Slack, Held]
      parameters:
        Ask in Slack: {text: Order 8 needs a review}
      response: {status: 202}

  - name: a charge is tried again when the provider is down
    input:
      body: {id: 9, amount: 10}
    http:
      - request: POST https://pay.example.com/charges
        replies:
          - {status: 503}
          - {body: {id: ch_2}}
    expect:
      requests: {$count: 2}
      output: [{id: ch_2}]
