apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: learnd
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: learnd}
  minReplicas: 3
  # Each takes up to 8 of PostgreSQL's connections, of which there are 100 by default.
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    # A job on a replica that is removed starts again elsewhere.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
