# One agent on each node. Set the image and a destination, then: kubectl apply -f daemonset.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: rbprof-bpf
  labels:
    # The stricter levels refuse hostPID, hostPath and these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rbprof-bpf
  namespace: rbprof-bpf
data:
  # configs/agent.yaml has every key. With no destination, profiles stay in the node's /var/lib/rbprof-bpf.
  agent.yaml: |
    # period: 60s
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rbprof-bpf
  namespace: rbprof-bpf
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rbprof-bpf
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rbprof-bpf
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: localhost/rbprof-bpf:latest # build packaging/Containerfile, push it, and name it here
          args:
            - agent
            - --config=/etc/rbprof-bpf/agent.yaml
            - --metrics=$(POD_ADDRESS)
            - --tag=host=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: POD_ADDRESS # the brackets suit both IPv4 and IPv6
              value: "[$(POD_IP)]:9464"
          envFrom:
            - secretRef: # for API keys and tokens
                name: rbprof-bpf
                optional: true
          ports:
            - name: metrics
              containerPort: 9464
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            initialDelaySeconds: 30
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 640Mi # the agent's own cap, as much again for the parsers of binaries, and the BPF maps
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # SYS_ADMIN is for perf events on Debian's and Ubuntu's kernels, and for uprobes before Linux 6.6.
              # SYS_RESOURCE is for BPF maps on 5.10. To do without them, see "Capabilities" in docs/install.md.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYS_ADMIN, SYS_RESOURCE]
            # A runtime's default profiles may refuse bpf and perf_event_open, and the reading of other processes.
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: config, mountPath: /etc/rbprof-bpf, readOnly: true}
            - {name: state, mountPath: /var/lib/rbprof-bpf}
            # Only the names in these two are read: they say which pod and container an id stands for.
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
            - {name: containers, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: config
          configMap: {name: rbprof-bpf}
        - name: state # so that what was not yet sent outlives the pod
          hostPath: {path: /var/lib/rbprof-bpf, type: DirectoryOrCreate}
        - name: pods
          hostPath: {path: /var/log/pods}
        - name: containers
          hostPath: {path: /var/log/containers}
