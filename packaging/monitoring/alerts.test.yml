# promtool test rules packaging/monitoring/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an outage is one page for each cluster
    interval: 1m
    input_series:
      - {series: 'nodehound_problem{cluster="a", instance="1", reason="ApiServerUnreachable", severity="critical"}', values: 1x5}
      - {series: 'nodehound_problem{cluster="a", instance="2", reason="ApiServerUnreachable", severity="critical"}', values: 3x5}
      - {series: 'nodehound_problem{cluster="b", instance="1", reason="ApiServerUnreachable", severity="critical"}', values: 1x5}
      - {series: 'nodehound_node_info{cluster="a", instance="1", node="a1"}', values: 1x5}
      - {series: 'nodehound_node_info{cluster="a", instance="2", node="a2"}', values: 1x5}
      - {series: 'nodehound_node_info{cluster="a", instance="3", node="healthy"}', values: 1x5}
      - {series: 'nodehound_node_info{cluster="b", instance="1", node="b1"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 0m, alertname: NodehoundCriticalProblem, exp_alerts: []}
      - eval_time: 2m
        alertname: NodehoundCriticalProblem
        exp_alerts:
          - exp_labels: {cluster: a, reason: ApiServerUnreachable, severity: critical}
            exp_annotations:
              summary: ApiServerUnreachable on 2 node(s)
              description: "New pods or the nodes themselves are failing. Among them: a1 a2. `nodehound fleet` has the cause and the remedy."
          - exp_labels: {cluster: b, reason: ApiServerUnreachable, severity: critical}
            exp_annotations:
              summary: ApiServerUnreachable on 1 node(s)
              description: "New pods or the nodes themselves are failing. Among them: b1. `nodehound fleet` has the cause and the remedy."

  - name: a warning never pages, and needs no cluster label
    interval: 1m
    input_series:
      - {series: 'nodehound_problem{instance="1", reason="HostnameUnpinned", severity="warning"}', values: 1x30}
      - {series: 'nodehound_node_info{instance="1", node="n1"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: NodehoundCriticalProblem, exp_alerts: []}
      - eval_time: 20m
        alertname: NodehoundWarningProblem
        exp_alerts:
          - exp_labels: {reason: HostnameUnpinned, severity: warning}
            exp_annotations:
              summary: HostnameUnpinned on 1 node(s)
              description: "The nodes are degraded, or will fail at their next restart. Among them: n1. `nodehound fleet` has the cause and the remedy."

  - name: a healthy node is silent through an upgrade, and so are nodes with no UUID
    interval: 1m
    input_series:
      - {series: 'up{job="nodehound", instance="1"}', values: 1x20 0x2 1x40}
      - {series: 'nodehound_node_info{instance="1", node="n1", system_uuid="u", version="1"}', values: 1x20 stale}
      - {series: 'nodehound_node_info{instance="1", node="n1", system_uuid="u", version="2"}', values: _x23 1x40}
      - {series: 'nodehound_node_info{instance="2", node="n2"}', values: 1x60}
      - {series: 'nodehound_node_info{instance="3", node="n3"}', values: 1x60}
      - {series: 'kube_node_info{node="n1", system_uuid="u"}', values: 1x60}
      - {series: 'kube_node_info{node="w1", os_image="Windows Server 2022"}', values: 1x60}
      - {series: 'nodehound_source_up{instance="1", source="journal"}', values: 1x60}
      - {series: 'nodehound_repairs_total{instance="1", repair="hostname", result="fixed"}', values: 0x30 1x30}
      - {series: 'nodehound_delivery_failures_total{instance="1", sink="kubernetes"}', values: 0x30 4x30}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: a renamed machine is found from its own history
    interval: 1m
    input_series:
      - {series: 'up{job="nodehound", instance="1"}', values: 1x30}
      - {series: 'nodehound_node_info{instance="1", node="n1", system_uuid="u"}', values: 1x5 stale}
      - {series: 'nodehound_node_info{instance="1", node="n1.example.com", system_uuid="u"}', values: _x6 1x30}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodehoundDuplicateSystemUUID", severity="warning"}', value: 1}

  - name: every way of being gone, blind or unheard is a warning
    interval: 1m
    input_series:
      - {series: 'up{job="nodehound", instance="1"}', values: 0x40}
      - {series: 'up{job="nodehound", instance="2"}', values: 0x40}
      - {series: 'kube_node_info{node="n1", system_uuid="u"}', values: 1x40}
      - {series: 'kube_node_info{node="n1.example.com", system_uuid="u"}', values: 1x40}
      - {series: 'nodehound_source_up{instance="3", source="journal"}', values: 0x40}
      - {series: 'nodehound_source_lag_seconds{instance="3", source="journal"}', values: 90x40}
      - {series: 'nodehound_source_lines_dropped_total{instance="3", source="files"}', values: 0+9x40}
      - {series: 'nodehound_repairs_total{instance="3", repair="hostname", result="failed"}', values: 0x30 1x10}
      - {series: 'nodehound_delivery_failures_total{instance="3", sink="state"}', values: 0+1x40}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="NodehoundDown", severity="warning"}', value: 1}
          - {labels: '{alertname="NodehoundMissing", severity="warning"}', value: 1}
          - {labels: '{alertname="NodehoundDuplicateSystemUUID", severity="warning"}', value: 1}
          - {labels: '{alertname="NodehoundBlind", severity="warning"}', value: 1}
          - {labels: '{alertname="NodehoundFallingBehind", severity="warning"}', value: 2}
          - {labels: '{alertname="NodehoundRepairFailed", severity="warning"}', value: 1}
          - {labels: '{alertname="NodehoundDeliveryFailing", severity="warning"}', value: 1}

  - name: reboots that are unsafe or overdue, and a fault on much of one cluster
    interval: 1m
    input_series:
      - {series: 'up{job="nodehound", instance="1"}', values: 1x40}
      - {series: 'nodehound_reboot_blockers{cluster="a", instance="1"}', values: 2x40}
      - {series: 'nodehound_reboot_blockers{cluster="b", instance="1"}', values: 0x40}
      - {series: 'nodehound_condition{cluster="a", instance="2", condition="NeedsReboot", status="true"}', values: 1x40}
      - {series: 'nodehound_condition{cluster="b", instance="2", condition="NeedsReboot", status="true"}', values: 1x15 0x25}
      - {series: 'nodehound_condition{cluster="a", instance="1", condition="NodeUnfit", status="true"}', values: 1x40}
      - {series: 'nodehound_condition{cluster="a", instance="2", condition="NodeUnfit", status="true"}', values: 1x40}
      - {series: 'nodehound_condition{cluster="a", instance="3", condition="NodeUnfit", status="true"}', values: 1x40}
      - {series: 'nodehound_condition{cluster="b", instance="1", condition="NodeUnfit", status="true"}', values: 1x40}
      - {series: 'nodehound_condition{cluster="b", instance="2", condition="NodeUnfit", status="true"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="NodehoundRebootUnsafe", cluster="a"}', value: 1}
          - {labels: '{alertname="NodehoundNeedsReboot", cluster="a"}', value: 1}
          - {labels: '{alertname="NodehoundManyNodesUnfit", cluster="a"}', value: 1}

  - name: no target at all
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NodehoundAbsent", severity="warning"}', value: 1}
