# A cluster of three nodes, for Kubernetes 1.30 or later. See docs/kubernetes.md.
#
# Set the image below, and make the secrets first:
#
#   kubectl create secret generic rlserver \
#     --from-literal=password=$(openssl rand -hex 16) \
#     --from-literal=cluster-secret=$(openssl rand -hex 16)
#   kubectl apply -f kubernetes.yaml

apiVersion: v1
kind: ConfigMap
metadata:
  name: rlserver
  labels: {app.kubernetes.io/name: rlserver}
data:
  rules.toml: |
    [rules]
    "*"       = "counter 300 1m"
    "login:*" = "sliding 5 1m"
---
# For clients: redis://:PASSWORD@rlserver:6379. Any node that is ready will do.
apiVersion: v1
kind: Service
metadata:
  name: rlserver
  labels: {app.kubernetes.io/name: rlserver}
spec:
  selector: {app.kubernetes.io/name: rlserver}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
    - {name: http, port: 9379, targetPort: http}
---
# Gives each pod a name that outlasts its IP address.
apiVersion: v1
kind: Service
metadata:
  name: rlserver-peers
  labels: {app.kubernetes.io/name: rlserver}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a node is not ready until its peers have reached it
  selector: {app.kubernetes.io/name: rlserver}
  ports:
    - {name: peers, port: 7379, targetPort: peers}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rlserver
  labels: {app.kubernetes.io/name: rlserver}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: rlserver}
---
# Only the nodes may connect to the port for peers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rlserver
  labels: {app.kubernetes.io/name: rlserver}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: rlserver}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: redis}, {port: http}]
    - ports: [{port: peers}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: rlserver}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rlserver
  labels: {app.kubernetes.io/name: rlserver}
spec:
  replicas: 3
  serviceName: rlserver-peers
  podManagementPolicy: Parallel # the first pod cannot become ready by itself
  selector:
    matchLabels: {app.kubernetes.io/name: rlserver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rlserver}
    spec:
      # Kubernetes would set RLSERVER_PORT=tcp://... for the Service, and that is the variable of --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45 # 5 s of preStop, and up to 32 s to stop on a slow disk
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rlserver}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rlserver}
      containers:
        - name: rlserver
          image: registry.example.com/rlserver:latest # build it from the Dockerfile
          # Variables rather than flags, so that "rlserver cluster" has them under kubectl exec.
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # Cluster clients are told the first address. The second is for kubectl port-forward.
            - {name: RLSERVER_BIND, value: "$(POD_IP),127.0.0.1"}
            - {name: RLSERVER_HTTP, value: ":9379"}
            - {name: RLSERVER_DIR, value: /data}
            - {name: RLSERVER_RULES, value: /etc/rlserver/rules/rules.toml}
            - {name: RLSERVER_REQUIREPASS_FILE, value: /etc/rlserver/secrets/password}
            - {name: RLSERVER_CLUSTER_SECRET_FILE, value: /etc/rlserver/secrets/cluster-secret}
            - {name: RLSERVER_CLUSTER_ADDR, value: "$(POD_NAME).rlserver-peers:7379"}
            - {name: RLSERVER_CLUSTER_BIND, value: "$(POD_IP)"}
            - name: RLSERVER_CLUSTER_PEERS
              value: rlserver-0.rlserver-peers:7379,rlserver-1.rlserver-peers:7379,rlserver-2.rlserver-peers:7379
            - {name: RLSERVER_CLUSTER_SHARDS, value: "1"} # fixed at the first start
            - {name: RLSERVER_LOG_JSON, value: "true"}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: peers, containerPort: 7379}
            - {name: http, containerPort: 9379}
          # /healthz passes while a node loads or has no leader: a restart would mend neither.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop: # go on serving until the Service has stopped sending new clients
              sleep: {seconds: 5}
          # --maxmemory is three quarters of the limit. A CPU limit would pause the node, and every decision.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: # with no subPath, which Kubernetes would never update
            - {name: data, mountPath: /data}
            - {name: rules, mountPath: /etc/rlserver/rules, readOnly: true}
            - {name: secrets, mountPath: /etc/rlserver/secrets, readOnly: true}
      volumes:
        - name: rules
          configMap: {name: rlserver}
        - name: secrets
          secret: {secretName: rlserver, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi} # see "Disk space" in docs/cluster.md
