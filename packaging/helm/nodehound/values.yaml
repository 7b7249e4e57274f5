image:
  repository: localhost/nodehound
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Decides which host paths are mounted: kubeadm (also EKS, AKS and any node laid out the same way),
# gke, k3s, microk8s, openshift3, openshift4, rke or rke2. "auto" asks the API server, and can tell
# only gke, k3s, openshift3, openshift4 and rke2 from kubeadm.
distribution: auto

# Each repair is "off", "dry-run" or "on". Only "on" gives the pod any write access to the node.
fix:
  # These two mount the CNI config writable.
  cniVersion: dry-run
  cniBom: dry-run
  # These two mount the D-Bus socket, which gives full control of the node.
  runtimeRestart: dry-run
  hostname: dry-run
  # These two mount the D-Bus socket as well, and do what runtimeSocket does.
  kubeletRestart: dry-run
  hungRuntime: dry-run
  # This mounts the D-Bus socket.
  forwarding: dry-run
  # This mounts /var/lib/cni writable, and does what runtimeSocket does.
  leakedLeases: dry-run

# Mounts the directory of containerd's or CRI-O's socket and adds SYS_PTRACE, so that the pod can ask the runtime
# whether it works and see its files. That socket gives full control of the node.
runtimeSocket: false

# Gives the pod NET_ADMIN, without which the firewall cannot be read. That right also allows changing it.
readFirewall: false

# If set, repairs are on only on the nodes that have a label of this name, with any value.
canaryLabel: ""

# The text of config.toml. The keys that these values set win over it.
config: ""

# Files for rules.d: a name that ends in .toml, and its text.
rules: {}

# node-problem-detector's monitors, from a ConfigMap in the release's namespace.
npd:
  configMap: ""
  # The keys to load. By default, all that end in .json.
  files: []
  # Where its plugins' paths expect it.
  mountPath: /config
  # As in a configMap volume, to put a script in a subdirectory. Keys that are not listed are then left out.
  items: []
  # /healthz and /conditions; and problem_counter and problem_gauge, which a PodMonitor opens as it does `port`.
  port: 20256
  metricsPort: 20257

# The API server's URL, for when neither the kubelet's kubeconfig nor the service address will do.
apiServer: ""

# On the node's own network, and so not the service's 20258. It is bound to 127.0.0.1 unless there
# is a PodMonitor. Between OpenShift nodes only 9000 to 9999 are sure to be open: use 9759 there.
port: 20259

# For the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}

hostPaths:
  # The directory above the runtime's CNI config directory, if it is not the distribution's.
  cniConfig: ""
  # More directories to read, such as plugins or logs in an unusual place; or a file that is
  # named kubeconfig.
  extra: []

# Reading the node's logs takes an unconfined type wherever SELinux is enforced. Bottlerocket calls
# it super_t.
seLinuxType: spc_t

# `helm uninstall` runs a Job that removes nodehound's conditions from every Node.
cleanupOnUninstall: true

priorityClassName: system-node-critical
nodeSelector: {}
podAnnotations: {}
podLabels: {}

# The limit includes the CNI plugins, which nodehound runs to ask for their versions.
resources:
  requests: {cpu: 5m, memory: 24Mi}
  limits: {memory: 128Mi}

# A broken node's pod may never become ready, and must not hold up the rest.
maxUnavailable: 25%
