apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: learnd
spec:
  # It must be a block device, because SQLite is not safe on a network file system.
  accessModes: [ReadWriteOnce]
  resources:
    # The log alone may take 10 GB.
    requests: {storage: 30Gi}
