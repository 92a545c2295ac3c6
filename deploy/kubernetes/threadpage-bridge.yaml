# Written by `make generate` from the chart, with helm/examples/minimal.yaml.
---
# Source: threadpage-bridge/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "threadpage-bridge"
  labels:
    app.kubernetes.io/instance: threadpage-bridge
    app.kubernetes.io/name: threadpage-bridge
spec:
  maxUnavailable: 1
  # Pods that wait for Kafka must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: threadpage-bridge
      app.kubernetes.io/instance: "threadpage-bridge"
      app.kubernetes.io/component: gateway

---
# Source: threadpage-bridge/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "threadpage-bridge"
  labels:
    app.kubernetes.io/instance: threadpage-bridge
    app.kubernetes.io/name: threadpage-bridge
data:
  bridge.yaml: |
    accounts:
      default:
        token_file: /secrets/threadpage/token
    kafka:
      bootstrap_servers:
      - kafka:9092
    listen: 0.0.0.0:8080

---
# Source: threadpage-bridge/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "threadpage-bridge"
  labels:
    app.kubernetes.io/instance: threadpage-bridge
    app.kubernetes.io/name: threadpage-bridge
spec:
  selector:
    app.kubernetes.io/name: threadpage-bridge
    app.kubernetes.io/instance: "threadpage-bridge"
    app.kubernetes.io/component: gateway
  ports:
    - {name: http, port: 8080, targetPort: http}

---
# Source: threadpage-bridge/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "threadpage-bridge"
  labels:
    app.kubernetes.io/instance: threadpage-bridge
    app.kubernetes.io/name: threadpage-bridge
spec:
  replicas: 2
  # An old pod stops only once a new one has joined the group and stayed in it.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: threadpage-bridge
      app.kubernetes.io/instance: "threadpage-bridge"
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/component: gateway
        app.kubernetes.io/instance: threadpage-bridge
        app.kubernetes.io/name: threadpage-bridge
    spec:
      containers:
        - name: gateway
          args: [run, -c, /config/bridge.yaml, --listen, "0.0.0.0:8080"]
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          image: "threadpage-bridge:0.2.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: secret-0, mountPath: /secrets/threadpage, readOnly: true}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: "kubernetes.io/hostname"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: threadpage-bridge
              app.kubernetes.io/instance: "threadpage-bridge"
              app.kubernetes.io/component: gateway
        - topologyKey: "topology.kubernetes.io/zone"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: threadpage-bridge
              app.kubernetes.io/instance: "threadpage-bridge"
              app.kubernetes.io/component: gateway
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: config
          configMap: {name: "threadpage-bridge"}
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
        - name: secret-0
          secret: {secretName: "threadpage"}
