# For the Node Readiness Controller: keeps new pods off a node whose network, kubelet or runtime is
# broken. See docs/remediation.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: nodehound
spec:
  # Take this out once the rule's status.dryRunResults names only the nodes that you expect.
  dryRun: true
  enforcementMode: continuous
  nodeSelector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  conditions:
    # NodeUnfit is never Unknown. CniProblem is while nodehound is blind, and the controller taints for that.
    - type: NodeUnfit
      requiredStatus: "False"
      # Without this, every node that has no nodehound is tainted.
      defaultStatus: "False"
  taint:
    key: readiness.k8s.io/nodehound-unfit
    effect: NoSchedule
