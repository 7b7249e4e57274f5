{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "nodehound.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "nodehound.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "nodehound.selector" . | nindent 6 }}
  podMetricsEndpoints:
    {{- range (.Values.npd | default dict).configMap | empty | ternary (list "http") (list "http" "npd-metrics") }}
    - port: {{ . }}
      interval: {{ $.Values.podMonitor.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
    {{- end }}
{{- end }}
