apiVersion: v2
name: nodehound
description: A watchdog for Kubernetes nodes that names the one cause and its remedy
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.11.0-0"
keywords: [cni, kubelet, monitoring, node]
