apiVersion: v1
kind: Service
metadata:
  name: learnd
spec:
  selector: {app.kubernetes.io/name: learnd}
  ports:
    - {name: grpc, port: 7070, targetPort: grpc, appProtocol: tls}
