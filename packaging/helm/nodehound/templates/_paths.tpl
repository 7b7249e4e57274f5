{{/*
The host's directories to mount, as a YAML map from each path to whether it is writable.
Takes the root context as "root", whether the "cni" config, the "leases" and "dbus" are to be writable,
and whether the "runtime" may be called.

By default none holds a pod's volume, which rules out /var/lib/kubelet, or a socket, which rules
out /run: a read-only mount does not stop anyone from connecting. Each is above the directory that
matters, so that it survives that directory being replaced.
*/}}
{{- define "nodehound.hostPaths" -}}
{{- $values := .root.Values.hostPaths }}
{{- $distribution := include "nodehound.distribution" .root }}

{{- /* /usr and /lib hold the unit files, and the libraries of dynamically linked plugins. */}}
{{- $everywhere := list "/etc" "/lib" "/proc" "/run/flannel" "/run/log" "/usr" "/var/lib/cni" "/var/log" }}
{{- $pki := "/var/lib/kubelet/pki" }}
{{- $kubeconfig := "/var/lib/kubelet/kubeconfig" }}
{{- $docker := "/var/lib/docker/containers" }}
{{- $read := get (dict
  "kubeadm" (list "/opt/cni" $pki)
  "gke" (list "/home/kubernetes/bin" $pki $kubeconfig)
  "k3s" (list "/opt/cni" "/var/lib/rancher/k3s/agent" "/var/lib/rancher/k3s/data")
  "microk8s" (list "/var/snap/microk8s/current")
  "openshift3" (list "/opt/cni" $docker)
  "openshift4" (list "/run/multus/cni" $pki $kubeconfig)
  "rke" (list "/opt/cni" $docker "/var/lib/rancher/rke/log")
  "rke2" (list "/opt/cni" "/var/lib/rancher/rke2/agent")
) $distribution }}
{{- $cni := get (dict
  "k3s" (list "/etc/cni" "/var/lib/rancher/k3s/agent/etc/cni")
  "microk8s" (list "/var/snap/microk8s/current/args/cni-network")
  "openshift4" (list "/etc/kubernetes/cni")
) $distribution | default (list "/etc/cni") }}
{{- if $values.cniConfig }}{{ $cni = list $values.cniConfig }}{{ end }}
{{- $sockets := get (dict
  "k3s" (list "/run/k3s/containerd")
  "microk8s" (list "/var/snap/microk8s/common/run")
  "openshift3" (list "/run/crio")
  "openshift4" (list "/run/crio")
  "rke2" (list "/run/k3s/containerd")
) $distribution | default (list "/run/containerd" "/run/crio") }}
{{- if .runtime }}{{ $read = concat $read $sockets }}{{ end }}

{{- $paths := dict }}
{{- range concat $everywhere $read $values.extra }}{{ $_ := set $paths . false }}{{ end }}
{{- range $cni }}{{ $_ := set $paths . $.cni }}{{ end }}
{{- if .leases }}{{ $_ := set $paths "/var/lib/cni" true }}{{ end }}
{{- if .dbus }}{{ $_ := set $paths "/run/dbus" true }}{{ end }}
{{- toYaml $paths }}
{{- end }}

{{/* A volume's name, for a path. */}}
{{- define "nodehound.volume" -}}
{{- $name := regexReplaceAll "[^a-z0-9]+" (lower .) "-" | trimAll "-" }}
{{- if or (gt (len $name) 50) (regexMatch "[^a-z0-9/]" .) }}
{{- $name = print (trunc 50 $name) "-" (sha256sum . | trunc 6) }}
{{- end }}
{{- print "host-" $name }}
{{- end }}
