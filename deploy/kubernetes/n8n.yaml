# n8n with kovan as a sidecar, for Kubernetes 1.29 or later. Push the image, name it below, and then:
#   kubectl create secret generic n8n-runners --from-literal=token="$(openssl rand -hex 32)"
#   kubectl apply --filename n8n.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: n8n
spec:
  replicas: 1
  strategy:
    type: Recreate # two n8n processes must not share one SQLite file
  selector:
    matchLabels: { app: n8n }
  template:
    metadata:
      labels: { app: n8n }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a service named n8n would set N8N_PORT
      terminationGracePeriodSeconds: 65
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      # A sidecar of this kind starts before n8n and stops after it, so n8n can finish its executions.
      initContainers:
        - name: runner
          image: registry.example.com/kovan:0.1.0
          restartPolicy: Always
          env:
            - &token
              name: N8N_RUNNERS_AUTH_TOKEN
              valueFrom:
                secretKeyRef: { name: n8n-runners, key: token }
            - &timezone { name: GENERIC_TIMEZONE, value: America/New_York }
            # By the time that it is told to stop, n8n has ended, and there is nothing to wait for.
            - { name: N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT, value: "1" }
          ports:
            - { name: runner-health, containerPort: 5680 }
          # No readiness probe: it would take n8n out of its service too.
          livenessProbe:
            httpGet: { path: /healthz, port: runner-health }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      containers:
        - name: n8n
          image: n8nio/n8n:2.41.1
          env:
            - *token
            - *timezone
            - { name: N8N_RUNNERS_MODE, value: external }
          ports:
            - { name: http, containerPort: 5678 }
          readinessProbe:
            httpGet: { path: /healthz/readiness, port: http }
          volumeMounts:
            - { name: data, mountPath: /home/node/.n8n }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: n8n }
---
apiVersion: v1
kind: Service
metadata:
  name: n8n
spec:
  selector: { app: n8n }
  ports:
    - { name: http, port: 5678, targetPort: http }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: n8n
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 5Gi }
