# Applying this REBOOTS every node of the pool. Follow docs/openshift.md first.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-worker-nodehound
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  # The image built from the Containerfile, by its digest.
  osImageURL: registry.example.com/rhcos-nodehound@sha256:DIGEST
  config:
    ignition:
      version: 3.2.0
    # The image enables the units. Before 4.20, enabling them here would degrade the pool, since the node
    # tries that on its old image, which lacks them.
    storage:
      files:
        - path: /etc/nodehound/config.d/50-machineconfig.toml
          mode: 420 # 0644
          overwrite: true
          contents:
            # fix.hostname = "on"
            source: data:,fix.hostname%20%3D%20%22on%22%0A
