# Values for n8n's Helm chart (1.11.0) that make kovan the sidecar of its main and worker pods.
# Push the image, name it below, and add this file to the values that you have:
#   helm upgrade --install n8n CHART --values yours.yaml --values values.yaml
taskRunners:
  enabled: true
  image:
    repository: registry.example.com/kovan
    tag: "0.1.0" # left empty, it would be n8n's version
  broker:
    listenAddress: 127.0.0.1 # the sidecar shares the pod's network
  launcher:
    autoShutdownTimeout: null # kovan stays warm, and would warn of a value
  # One task may take half of the memory, up to 1 GiB. A limit on CPU would hold up short tasks behind long ones.
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { cpu: null, memory: 2Gi }
  extraEnv:
    # If `config.extraEnv` gives n8n a GENERIC_TIMEZONE, give the same here.
    - { name: GENERIC_TIMEZONE, value: America/New_York }
    # The chart gives the sidecar no probe, so nothing outside the pod needs its port. For /metrics, drop this.
    - { name: KOVAN_HEALTH_HOST, value: 127.0.0.1 }
    # n8n's preStop hook sleeps for 10 s, and it then has 30 s for its executions. The sidecar is told to stop at
    # once, so it must take tasks for that long, and end them before the pod's 60 s are over.
    - { name: N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT, value: "45" }
    - { name: N8N_RUNNERS_LAUNCHER_GRACEFUL_SHUTDOWN_TIMEOUT, value: "55" }
