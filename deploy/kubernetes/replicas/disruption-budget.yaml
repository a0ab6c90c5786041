apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: learnd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: learnd}
