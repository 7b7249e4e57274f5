# For medik8s: reboots a node that has a fault which a reboot cures, and that would come back from
# it. It needs the Node Health Check and Self Node Remediation operators. See docs/remediation.md.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: nodehound
spec:
  selector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  # A fault on more nodes than this allows is not the nodes' own, and none is rebooted.
  minHealthy: 80%
  unhealthyConditions:
    # This leaves time for nodehound's own repair of a hung kubelet or runtime.
    - {type: NeedsReboot, status: "True", duration: 10m}
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    # The namespace in which Self Node Remediation is installed.
    namespace: openshift-workload-availability
