# Set the image and the collector, then:
#   kubectl apply --filename packaging/daemonset.yaml
#   kubectl --namespace profiler create secret generic profiler --from-literal=listen-token="$(openssl rand -hex 16)"
apiVersion: v1
kind: Namespace
metadata:
  name: profiler
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: profiler
  namespace: profiler
data:
  config.toml: |
    otlp = "http://otel-collector.observability:4318"
    spool = "/var/lib/profiler/spool"
    # This takes IPv6 and IPv4. On nodes that boot with ipv6.disable=1, write "0.0.0.0:7777".
    listen = "[::]:7777"
    # Only /healthz answers without the token.
    listen-token-file = "/etc/profiler/secrets/listen-token"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profiler
  namespace: profiler
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: profiler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: profiler
    spec:
      # Shows every process, and through /proc/1/root the names of containers and pods.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: profiler
          image: registry.example.com/profiler:0.1.0
          args: ["--config", "/etc/profiler/config/config.toml", "--label", "host=$(NODE_NAME)"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: k8s.node.name=$(NODE_NAME)
          ports:
            - name: http
              containerPort: 7777
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 15
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              # IPC_LOCK is for each CPU's perf buffer, since a pod cannot raise its limit on locked memory.
              # Add SYS_ADMIN where kernel.perf_event_paranoid is above 2, as it is on Debian and Ubuntu.
              add: [BPF, PERFMON, SYSLOG, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, IPC_LOCK]
            # The runtimes' default profiles differ on bpf and perf_event_open, and they keep a container from
            # reading other processes' entries in /proc.
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: config
              mountPath: /etc/profiler/config
              readOnly: true
            - name: secrets
              mountPath: /etc/profiler/secrets
              readOnly: true
            - name: cgroups
              mountPath: /host/cgroup
              readOnly: true
            - name: state
              mountPath: /var/lib/profiler
            - name: copies
              mountPath: /var/tmp
      volumes:
        - name: config
          configMap:
            name: profiler
        - name: secrets
          secret:
            secretName: profiler
            defaultMode: 0400
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        # Binaries on FUSE and network mounts are copied here while they are in use.
        - name: copies
          emptyDir: {}
        # On the node, so that the spool outlasts the pod.
        - name: state
          hostPath:
            path: /var/lib/profiler
            type: DirectoryOrCreate
