# Replicas on a PostgreSQL that the secret learnd-store names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, autoscaler.yaml, disruption-budget.yaml]
patches: [{path: deployment.yaml}]
images:
  - {name: learnd, newName: learnd, newTag: 0.1.0}
