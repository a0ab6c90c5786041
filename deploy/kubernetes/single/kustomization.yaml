# One server, with its store on a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, volume.yaml]
patches: [{path: deployment.yaml}]
images:
  - {name: learnd, newName: learnd, newTag: 0.1.0}
