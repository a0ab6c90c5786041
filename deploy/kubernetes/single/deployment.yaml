apiVersion: apps/v1
kind: Deployment
metadata:
  name: learnd
spec:
  replicas: 1
  # A second server on the same store would refuse to start.
  strategy: {type: Recreate}
  template:
    spec:
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: learnd}
