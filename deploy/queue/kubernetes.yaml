# Two servers, and workers that KEDA (https://keda.sh) scales on the depth of the queue. PostgreSQL and Redis are yours.
# Build the image with `--build-arg EXTRAS=all`, push it, name it and your hosts below, and then:
#   kubectl create secret generic kovan --from-literal=DB_POSTGRESDB_PASSWORD=... \
#     --from-literal=QUEUE_BULL_REDIS_PASSWORD=... --from-literal=KOVAN_API_TOKEN="$(openssl rand -hex 32)" \
#     --from-literal=KOVAN_ENCRYPTION_KEY="$(openssl rand -hex 32)"
#   kubectl create configmap kovan-workflows --from-file=FOLDER
#   kubectl apply --filename kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: kovan
data:
  EXECUTIONS_MODE: queue
  DB_TYPE: postgresdb
  DB_POSTGRESDB_HOST: postgres.example.com
  DB_POSTGRESDB_DATABASE: kovan
  DB_POSTGRESDB_USER: kovan
  DB_POSTGRESDB_SSL_ENABLED: "true"
  QUEUE_BULL_REDIS_HOST: redis.example.com
  QUEUE_BULL_REDIS_TLS: "true"
  WEBHOOK_URL: https://hooks.example.com/
  GENERIC_TIMEZONE: America/New_York
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kovan-server
spec:
  replicas: 2
  selector:
    matchLabels: { app: kovan-server }
  template:
    metadata:
      labels: { app: kovan-server }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: registry.example.com/kovan:0.1.0-all
          args: [serve, /workflows]
          envFrom:
            - configMapRef: { name: kovan }
            - secretRef: { name: kovan }
          ports:
            - { name: http, containerPort: 5678 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /healthz/readiness, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
          # The service needs a moment to stop sending calls, which a draining server would refuse.
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: workflows, mountPath: /workflows, readOnly: true }
      volumes:
        - name: workflows
          configMap: { name: kovan-workflows }
---
apiVersion: v1
kind: Service
metadata:
  name: kovan
spec:
  selector: { app: kovan-server }
  ports:
    - { name: http, port: 5678, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kovan-worker
spec:
  selector:
    matchLabels: { app: kovan-worker }
  template:
    metadata:
      labels: { app: kovan-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: registry.example.com/kovan:0.1.0-all
          args: [worker, --concurrency, "50"]
          envFrom:
            - configMapRef: { name: kovan }
            - secretRef: { name: kovan }
          env:
            - { name: QUEUE_HEALTH_CHECK_ACTIVE, value: "true" }
            - { name: N8N_WORKER_SERVER_ADDRESS, value: 0.0.0.0 }
          ports:
            - { name: probes, containerPort: 5678 }
          startupProbe:
            httpGet: { path: /healthz, port: probes }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /healthz/readiness, port: probes }
          # A worker whose event loop hangs goes on renewing its leases, so this probe is what frees them.
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            timeoutSeconds: 10
            failureThreshold: 12
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: kovan
spec:
  secretTargetRef:
    - { parameter: password, name: kovan, key: DB_POSTGRESDB_PASSWORD }
---
# The depth is read from PostgreSQL, because one job in Redis may stand for several executions.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: kovan-worker
spec:
  scaleTargetRef: { name: kovan-worker }
  minReplicaCount: 1
  maxReplicaCount: 10 # each takes up to 7 of PostgreSQL's connections
  triggers:
    - type: postgresql
      authenticationRef: { name: kovan }
      metadata:
        host: postgres.example.com
        port: "5432"
        userName: kovan
        dbName: kovan
        sslmode: verify-full
        # Running ones count too, or workers that just keep up would be taken away.
        query: SELECT count(*) FROM executions WHERE status IN ('new', 'running')
        targetQueryValue: "40"
