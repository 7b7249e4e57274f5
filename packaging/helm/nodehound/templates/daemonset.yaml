{{- $kubernetes := .Capabilities.KubeVersion.Version }}
{{- $npd := merge (deepCopy (.Values.npd | default dict)) (dict "mountPath" "/config" "port" 20256 "metricsPort" 20257) }}
{{- $npdFiles := list }}
{{- range $npd.files }}{{ $npdFiles = append $npdFiles (print $npd.mountPath "/" .) }}{{ end }}
{{- /* With a canary label there are two DaemonSets, and only the canary's has any repair on. */}}
{{- range $component := empty .Values.canaryLabel | ternary (list "agent") (list "agent" "canary") }}
{{- with $ }}
{{- $canary := eq $component "canary" }}

{{- $fix := dict }}
{{- range $repair, $value := .Values.fix }}
  {{- $mode := get (dict "true" "on" "false" "off") (toString $value) | default $value }}
  {{- if and (eq $mode "on") $.Values.canaryLabel (not $canary) }}{{ $mode = "dry-run" }}{{ end }}
  {{- $_ := set $fix $repair $mode }}
{{- end }}
{{- $cni := or (eq $fix.cniVersion "on") (eq $fix.cniBom "on") }}
{{- /* An upgrade with --reuse-values lacks the newer keys, and nil cannot be compared with a string. */}}
{{- $hung := has "on" (list $fix.kubeletRestart $fix.hungRuntime) }}
{{- $dbus := or (eq $fix.runtimeRestart "on") (eq $fix.hostname "on") $hung (has "on" (list $fix.forwarding)) }}
{{- $leases := has "on" (list $fix.leakedLeases) }}
{{- $runtime := or .Values.runtimeSocket $hung $leases }}
{{- $paths := include "nodehound.hostPaths" (dict "root" . "cni" $cni "dbus" $dbus "leases" $leases "runtime" $runtime) | fromYaml }}

{{- /* To keep a replaced file's owner, and to see the runtime's watches and files in /proc. */}}
{{- $capabilities := list }}
{{- if $cni }}{{ $capabilities = list "CHOWN" "DAC_OVERRIDE" "FOWNER" }}{{ end }}
{{- if or (eq $fix.runtimeRestart "on") $runtime }}{{ $capabilities = append $capabilities "SYS_PTRACE" }}{{ end }}
{{- if .Values.readFirewall }}{{ $capabilities = append $capabilities "NET_ADMIN" }}{{ end }}

{{- /* The runtimes' default AppArmor profile denies D-Bus. */}}
{{- $appArmorField := semverCompare ">=1.30.0-0" $kubernetes }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "nodehound.name" . }}{{ if $canary }}-canary{{ end }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "nodehound.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nodehound.selector" . | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels: {{- include "nodehound.labels" . | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ list .Values.config .Values.rules | toJson | sha256sum }}
        {{- if and $dbus (not $appArmorField) }}
        container.apparmor.security.beta.kubernetes.io/nodehound: unconfined
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "nodehound.name" . }}
      {{- include "nodehound.podSettings" . | nindent 6 }}
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- include "nodehound.notWindows" . | nindent 18 }}
                  {{- with .Values.canaryLabel }}
                  - {key: {{ quote . }}, operator: {{ $canary | ternary "Exists" "DoesNotExist" }}}
                  {{- end }}
      terminationGracePeriodSeconds: 20
      containers:
        - name: nodehound
          {{- include "nodehound.image" . | nindent 10 }}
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
                http.listen={{ if not .Values.podMonitor.enabled }}127.0.0.1{{ end }}:{{ .Values.port }}
                {{- range $repair, $mode := $fix }}
                fix.{{ kebabcase $repair }}={{ $mode }}
                {{- end }}
                {{- with .Values.apiServer }}
                kubernetes.server={{ toJson . }}
                {{- end }}
                {{- if $npd.configMap }}
                npd.files={{ $npdFiles | default (list $npd.mountPath) | toJson }}
                npd.listen=127.0.0.1:{{ $npd.port }}
                npd.metrics-listen={{ if not .Values.podMonitor.enabled }}127.0.0.1{{ end }}:{{ $npd.metricsPort }}
                {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
            {{- if $npd.configMap }}
            - {name: npd-metrics, containerPort: {{ $npd.metricsPort }}}
            {{- end }}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /readyz}
            timeoutSeconds: 10
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # The node's logs belong to root.
            runAsUser: 0
            {{- include "nodehound.confined" . | nindent 12 }}
            capabilities:
              drop: [ALL]
              {{- with $capabilities }}
              add: [{{ join ", " . }}]
              {{- end }}
            {{- with .Values.seLinuxType }}
            seLinuxOptions: {type: {{ . }}}
            {{- end }}
            {{- if and $dbus $appArmorField }}
            appArmorProfile: {type: Unconfined}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/nodehound, readOnly: true}
            - {name: state, mountPath: /var/lib/nodehound}
            {{- if $npd.configMap }}
            - {name: npd, mountPath: {{ quote $npd.mountPath }}, readOnly: true}
            {{- end }}
            {{- range $path, $writable := $paths }}
            - name: {{ include "nodehound.volume" $path }}
              mountPath: /host{{ $path }}
              readOnly: {{ not $writable }}
              {{- if ne $path "/proc" }}
              mountPropagation: HostToContainer
              {{- else if semverCompare ">=1.31.0-0" $kubernetes }}
              recursiveReadOnly: IfPossible
              {{- end }}
            {{- end }}
            # Hides binfmt_misc, a mount of its own that would stay writable and can run code on the node.
            - {name: empty, mountPath: /host/proc/sys/fs, readOnly: true}
      volumes:
        - {name: empty, emptyDir: {}}
        - name: config
          configMap:
            name: {{ include "nodehound.name" . }}
            items:
              - {key: config.toml, path: config.toml}
              {{- range $name, $_ := .Values.rules }}
              - {key: rules.{{ $name }}, path: rules.d/{{ $name }}}
              {{- end }}
        {{- with $npd.configMap }}
        - name: npd
          configMap:
            name: {{ quote . }}
            # 0555, since it may hold scripts.
            defaultMode: 365
            {{- with $npd.items }}
            items: {{- toYaml . | nindent 14 }}
            {{- end }}
        {{- end }}
        # Shared with the systemd service, whose lock is how the two take turns.
        - name: state
          hostPath: {path: /var/lib/nodehound, type: DirectoryOrCreate}
        {{- range $path, $_ := $paths }}
        - name: {{ include "nodehound.volume" $path }}
          hostPath: {path: {{ $path }}, type: {{ eq (base $path) "kubeconfig" | ternary "File" "DirectoryOrCreate" }}}
        {{- end }}
{{- end }}
{{- end }}
