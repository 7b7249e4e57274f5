# Prometheus alerting rules for nodehound. See docs/monitoring.md.
#
# Each alert counts nodes, so a fault on the whole fleet is one alert. Only NodehoundCriticalProblem
# has severity critical. The `cluster` label may be absent.
groups:
  - name: nodehound-problems
    rules:
      - alert: NodehoundCriticalProblem
        expr: |
          count by (cluster, reason) (
            max by (cluster, reason, instance) (nodehound_problem{severity="critical"}) > 0
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.reason }} on {{ $value }} node(s)"
          description: >-
            New pods or the nodes themselves are failing. Among them:
            {{- range printf "topk(5, nodehound_node_info and on (cluster, instance) nodehound_problem{cluster=%q, reason=%q, severity='critical'})" $labels.cluster $labels.reason | query | sortByLabel "node" }}
            {{ .Labels.node }}{{ end }}.
            `nodehound fleet` has the cause and the remedy.

      - alert: NodehoundWarningProblem
        expr: |
          count by (cluster, reason) (
            max by (cluster, reason, instance) (nodehound_problem{severity="warning"}) > 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.reason }} on {{ $value }} node(s)"
          description: >-
            The nodes are degraded, or will fail at their next restart. Among them:
            {{- range printf "topk(5, nodehound_node_info and on (cluster, instance) nodehound_problem{cluster=%q, reason=%q, severity='warning'})" $labels.cluster $labels.reason | query | sortByLabel "node" }}
            {{ .Labels.node }}{{ end }}.
            `nodehound fleet` has the cause and the remedy.

      # Unlike the warnings, this also counts the problems that are silenced.
      - alert: NodehoundRebootUnsafe
        expr: count by (cluster) (nodehound_reboot_blockers > 0)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} node(s) would not come back from a reboot"
          description: Hold reboots and upgrades back. `nodehound fleet --preflight` names the nodes and the remedy.

      # This is longer than medik8s waits, so it fires only where nothing has rebooted the node.
      - alert: NodehoundNeedsReboot
        expr: count by (cluster) (nodehound_condition{condition="NeedsReboot", status="true"} == 1)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} node(s) have a fault that a reboot cures"
          description: They would come back from one. `nodehound fleet` names them; drain and reboot each.

      # The Node Readiness Controller has no limit on how many nodes it taints.
      - alert: NodehoundManyNodesUnfit
        expr: |
          sum by (cluster) (nodehound_condition{condition="NodeUnfit", status="true"}) > 2
          and avg by (cluster) (nodehound_condition{condition="NodeUnfit", status="true"}) > 0.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} nodes, over a fifth of the cluster, cannot run new pods"
          description: The cause is likely one that they share. `nodehound fleet` groups them by cause and onset.

      # A machine reports one name at a time, so the old name comes from the last hour, or from
      # kube-state-metrics for as long as the old Node exists.
      - alert: NodehoundDuplicateSystemUUID
        expr: |
          count by (cluster) (
            count by (cluster, system_uuid) (
              count by (cluster, system_uuid, node) (
                max_over_time(nodehound_node_info{system_uuid!="", node!=""}[1h])
                or kube_node_info{system_uuid!=""}
              )
            ) > 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} system UUID(s) belong to more than one Node"
          description: >-
            A machine joined again under another name, or was cloned.
            `nodehound check --cluster` says which, and which Node is live.

      - alert: NodehoundRepairFailed
        expr: |
          count by (cluster, repair) (increase(nodehound_repairs_total{result="failed"}[30m]) > 0)
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.repair }} repair failed or was refused on {{ $value }} node(s)"
          description: "`kubectl get events --field-selector reason=RepairFailed` says why."

  - name: nodehound-health
    rules:
      - alert: NodehoundDown
        expr: count by (cluster) (up{job=~".*nodehound.*"} == 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "nodehound does not answer on {{ $value }} node(s)"
          description: Nothing watches these nodes. Check that it runs, and that Prometheus can reach http.listen.

      # Needs kube-state-metrics. It finds the nodes that have dropped out of service discovery too.
      - alert: NodehoundMissing
        expr: |
          count by (cluster) (
            count by (cluster, node) (kube_node_info{os_image!~"Windows.*"})
            unless on (cluster, node) nodehound_node_info
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} Node(s) have no nodehound"
          description: Nothing watches these nodes. Check the DaemonSet's tolerations, or that the package is installed.

      - alert: NodehoundAbsent
        expr: absent(up{job=~".*nodehound.*"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus has no nodehound to scrape
          description: No scrape job with "nodehound" in its name has a target.

      - alert: NodehoundBlind
        expr: count by (cluster, source) (nodehound_source_up == 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "nodehound cannot read its {{ $labels.source }} source on {{ $value }} node(s)"
          description: Faults there go unseen. `nodehound fleet` names the file and the error.

      - alert: NodehoundFallingBehind
        expr: |
          count by (cluster, source) (
            nodehound_source_lag_seconds > 60 or rate(nodehound_source_lines_dropped_total[5m]) > 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "nodehound lags or loses lines in its {{ $labels.source }} source on {{ $value }} node(s)"
          description: Faults may be seen late or not at all. Look for a flood of log lines.

      - alert: NodehoundDeliveryFailing
        expr: count by (cluster, sink) (rate(nodehound_delivery_failures_total[5m]) > 0)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "nodehound cannot write to its {{ $labels.sink }} sink on {{ $value }} node(s)"
          description: It still detects faults. `nodehound status` on the node and its log say what fails.
