apiVersion: apps/v1
kind: Deployment
metadata:
  name: learnd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: learnd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: learnd}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9070"
    spec:
      automountServiceAccountToken: false
      # These would be variables named LEARND_..., which is how the server takes its flags.
      enableServiceLinks: false
      # Time to leave the service, drain and snapshot the live heads.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: learnd
          # Each layout names the image, in its `images`.
          image: learnd
          env:
            - {name: LEARND_TOKENS, value: /etc/learnd/tokens/tokens}
            - {name: LEARND_TLS_CERT, value: /etc/learnd/tls/tls.crt}
            - {name: LEARND_TLS_KEY, value: /etc/learnd/tls/tls.key}
            # The network policy says who reaches the metrics port.
            - {name: LEARND_PUBLIC_METRICS, value: "true"}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: metrics, containerPort: 9070}
          # The server sizes its threads and memory shares by the limits.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          # It is alive while it waits for the store, so there is no need for a start-up probe.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # New connections arrive until every node has dropped the pod from the service.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/learnd}
            - {name: tokens, mountPath: /etc/learnd/tokens, readOnly: true}
            - {name: tls, mountPath: /etc/learnd/tls, readOnly: true}
      volumes:
        - name: tokens
          secret: {secretName: learnd-tokens}
        - name: tls
          secret: {secretName: learnd-tls}
