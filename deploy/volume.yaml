# The model folder and the archive. Pods mount the model's parent, because a new model replaces
# the folder by a rename. The file system must support file locks across machines.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: bitrec-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 50Gi }
