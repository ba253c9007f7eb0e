# Retrains every night. A model that is no worse replaces the live one, and the pods follow it.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: bitrec-retrain
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 43200
      template:
        spec:
          restartPolicy: Never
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
            - name: retrain
              image: bitrec-train
              args: [retrain, /data/archive, --model, /data/bitrec-model]
              resources:
                requests: { cpu: "2", memory: 8Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: data, mountPath: /data }
                - { name: tmp, mountPath: /tmp }
