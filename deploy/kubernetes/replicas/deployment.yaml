apiVersion: apps/v1
kind: Deployment
metadata:
  name: learnd
spec:
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: learnd}
      containers:
        - name: learnd
          env:
            - name: LEARND_STORE
              valueFrom:
                secretKeyRef: {name: learnd-store, key: url}
      volumes:
        # Only for the record of crashes, which must outlive a container but not its pod.
        - name: data
          emptyDir: {}
