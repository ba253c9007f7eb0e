# Moves accepted events from Redis to Parquet files. One serves the whole fleet.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bitrec-archiver
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: bitrec-archiver }
  template:
    metadata:
      labels: { app: bitrec-archiver }
    spec:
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
        - name: archive
          image: bitrec
          args: [archive, --archive, /data/archive]
          env:
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: bitrec, key: redis-password } }
            - name: BITREC_REDIS
              value: redis://:$(REDIS_PASSWORD)@bitrec-redis:6379
          resources:
            requests: { cpu: 250m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
