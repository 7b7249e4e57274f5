# Generated from the Helm chart by 'packaging/build manifest'.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodehound
  namespace: kube-system
  labels:
    app.kubernetes.io/name: nodehound
    app.kubernetes.io/instance: "nodehound"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodehound
  namespace: kube-system
  labels:
    app.kubernetes.io/name: nodehound
    app.kubernetes.io/instance: "nodehound"
    app.kubernetes.io/version: "0.2.0"
data:
  config.toml: ""
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodehound
  labels:
    app.kubernetes.io/name: nodehound
    app.kubernetes.io/instance: "nodehound"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodehound
  labels:
    app.kubernetes.io/name: nodehound
    app.kubernetes.io/instance: "nodehound"
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodehound}
subjects:
  - {kind: ServiceAccount, name: nodehound, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodehound
  namespace: kube-system
  labels:
    app.kubernetes.io/name: nodehound
    app.kubernetes.io/instance: "nodehound"
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodehound
      app.kubernetes.io/instance: "nodehound"
      app.kubernetes.io/component: agent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodehound
        app.kubernetes.io/instance: "nodehound"
        app.kubernetes.io/version: "0.2.0"
        app.kubernetes.io/component: agent
      annotations:
        checksum/config: 74ef87f9f2b6ee5d715f94ab1ca8f154025d32d2baa944d6a013d68024c75d27
    spec:
      serviceAccountName: nodehound
      hostNetwork: true
      # The node's own resolver: cluster DNS needs the pod network.
      dnsPolicy: Default
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
      terminationGracePeriodSeconds: 20
      containers:
        - name: nodehound
          image: "localhost/nodehound:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --root=/host
            - --live
            # Waits while the systemd service runs on this node.
            - --standby
          # Not arguments, so that a command that is run in the pod has them too.
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: NODEHOUND_ROOT, value: /host}
            - name: NODEHOUND_SET
              value: |
                node.name="$(NODE_NAME)"
                http.listen=127.0.0.1:20259
                fix.cni-bom=dry-run
                fix.cni-version=dry-run
                fix.forwarding=dry-run
                fix.hostname=dry-run
                fix.hung-runtime=dry-run
                fix.kubelet-restart=dry-run
                fix.leaked-leases=dry-run
                fix.runtime-restart=dry-run
          ports:
            - {name: http, containerPort: 20259}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /readyz}
            timeoutSeconds: 10
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 24Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # The node's logs belong to root.
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: config, mountPath: /etc/nodehound, readOnly: true}
            - {name: state, mountPath: /var/lib/nodehound}
            - name: host-etc
              mountPath: /host/etc
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-etc-cni
              mountPath: /host/etc/cni
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-lib
              mountPath: /host/lib
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-opt-cni
              mountPath: /host/opt/cni
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-proc
              mountPath: /host/proc
              readOnly: true
            - name: host-run-flannel
              mountPath: /host/run/flannel
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-run-log
              mountPath: /host/run/log
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-usr
              mountPath: /host/usr
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-var-lib-cni
              mountPath: /host/var/lib/cni
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-var-lib-kubelet-pki
              mountPath: /host/var/lib/kubelet/pki
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-var-log
              mountPath: /host/var/log
              readOnly: true
              mountPropagation: HostToContainer
            # Hides binfmt_misc, a mount of its own that would stay writable and can run code on the node.
            - {name: empty, mountPath: /host/proc/sys/fs, readOnly: true}
      volumes:
        - {name: empty, emptyDir: {}}
        - name: config
          configMap:
            name: nodehound
            items:
              - {key: config.toml, path: config.toml}
        # Shared with the systemd service, whose lock is how the two take turns.
        - name: state
          hostPath: {path: /var/lib/nodehound, type: DirectoryOrCreate}
        - name: host-etc
          hostPath: {path: /etc, type: DirectoryOrCreate}
        - name: host-etc-cni
          hostPath: {path: /etc/cni, type: DirectoryOrCreate}
        - name: host-lib
          hostPath: {path: /lib, type: DirectoryOrCreate}
        - name: host-opt-cni
          hostPath: {path: /opt/cni, type: DirectoryOrCreate}
        - name: host-proc
          hostPath: {path: /proc, type: DirectoryOrCreate}
        - name: host-run-flannel
          hostPath: {path: /run/flannel, type: DirectoryOrCreate}
        - name: host-run-log
          hostPath: {path: /run/log, type: DirectoryOrCreate}
        - name: host-usr
          hostPath: {path: /usr, type: DirectoryOrCreate}
        - name: host-var-lib-cni
          hostPath: {path: /var/lib/cni, type: DirectoryOrCreate}
        - name: host-var-lib-kubelet-pki
          hostPath: {path: /var/lib/kubelet/pki, type: DirectoryOrCreate}
        - name: host-var-log
          hostPath: {path: /var/log, type: DirectoryOrCreate}
