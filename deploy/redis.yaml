# A single Redis. For failover, leave this file out and point BITREC_REDIS at Sentinel or a cluster.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bitrec-redis
spec:
  serviceName: bitrec-redis
  selector:
    matchLabels: { app: bitrec-redis }
  template:
    metadata:
      labels: { app: bitrec-redis }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7.2
          # With `always`, an event is on disk before it is acknowledged.
          args: [redis-server, --appendonly, "yes", --appendfsync, always, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom: { secretKeyRef: { name: bitrec, key: redis-password } }
          readinessProbe:
            exec: { command: [sh, -c, redis-cli ping | grep -q PONG] }
            periodSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: bitrec-redis
spec:
  selector: { app: bitrec-redis }
  ports:
    - { name: redis, port: 6379 }
