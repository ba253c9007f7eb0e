apiVersion: apps/v1
kind: Deployment
metadata:
  name: bitrec
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app: bitrec }
  template:
    metadata:
      labels: { app: bitrec }
    spec:
      # With links, the Service below would set BITREC_PORT=tcp://..., which is not a port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: bitrec-data } }
        - { name: tmp, emptyDir: {} }
      containers:
        - name: serve
          image: bitrec
          args: [serve, /data/bitrec-model, --no-auto-archive]
          env:
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: bitrec, key: redis-password } }
            - name: BITREC_REDIS
              value: redis://:$(REDIS_PASSWORD)@bitrec-redis:6379
            - name: BITREC_API_KEY
              valueFrom: { secretKeyRef: { name: bitrec, key: api-key } }
            - name: BITREC_ADMIN_KEY
              valueFrom: { secretKeyRef: { name: bitrec, key: admin-key } }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive until every node has dropped this pod from the Service.
            preStop: { exec: { command: [sleep, "5"] } }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "2" }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data, readOnly: true }
            - { name: tmp, mountPath: /tmp }
---
apiVersion: v1
kind: Service
metadata:
  name: bitrec
spec:
  selector: { app: bitrec }
  ports:
    - { name: http, port: 8000, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bitrec
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: bitrec }
