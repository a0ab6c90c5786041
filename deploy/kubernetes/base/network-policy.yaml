apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: learnd
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: learnd}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: grpc}]
    # The metrics name models, and need no token.
    - ports: [{port: metrics}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
