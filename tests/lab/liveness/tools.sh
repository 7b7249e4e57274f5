# shellcheck shell=bash disable=SC2034
# What the cases in this directory are written in. It runs in the node.

YAML=/var/lib/kubelet/config.yaml TOML=/etc/containerd/config.toml SOCKET=/run/containerd/containerd.sock
RUNC=$(command -v runc || echo /usr/sbin/runc)

pid() { systemctl show -P MainPID "$1"; }
# systemd refuses more than five starts in ten seconds.
restart() { systemctl reset-failed "$@"; systemctl restart "$@" || true; }
keep() { mkdir -p /root/kept && cp -a --parents "$@" /root/kept; }
restore() { cp -a /root/kept/. / && rm -r /root/kept; }
append() { keep "$1"; printf '%b\n' "$2" >>"$1"; }
flags() { keep /etc/default/kubelet; echo "EXTRA_ARGS=$*" >/etc/default/kubelet; restart kubelet; }

# Runs the commands in the advice that match a pattern, as an operator would type them.
advice() { nodehound check -o json --fail-on never | jq -r '.problems[0].advice' | sed -n 's/^\$ //p' | grep -E "$1" | bash -e; }

# The kubelet accepts connections and never sees a request.
deafen() { iptables "$1" INPUT -p tcp --dport 10248 -m length --length 80: -j DROP; }

# The runtime's socket accepts connections and nobody reads them.
hijack() { mv $SOCKET $SOCKET.real; systemd-run -q -u silent --socket-property=ListenStream=$SOCKET sleep inf; }
release() { systemctl stop silent.socket silent.service; mv $SOCKET.real $SOCKET; }

freeze() {
    if [[ -d /sys/fs/cgroup/freezer ]]; then
        mkdir -p /sys/fs/cgroup/freezer/held
        pid "$1" >/sys/fs/cgroup/freezer/held/cgroup.procs
        echo FROZEN >/sys/fs/cgroup/freezer/held/freezer.state
    else
        systemctl freeze "$1"
    fi
}

# Waits until a new pod has failed to get its sandbox, so that the logs hold the symptoms.
pod_fails() {
    local name=failing-$SRANDOM
    kubectl run $name --image=localhost/busybox:lab --overrides='{"spec": {"nodeName": "worker128"}}' >/dev/null
    until kubectl get events --field-selector involvedObject.name=$name | grep FailedCreatePodSandBox; do sleep 0.5; done
}
drop_pods() { kubectl delete pods --all --force >/dev/null 2>&1; }
