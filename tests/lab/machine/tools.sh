# shellcheck shell=bash
# What the scenarios of mod.rs are written in. It runs in the node, and touches nothing of the host's.

pid() { systemctl show -P MainPID "$1"; }
# systemd refuses more than five starts in ten seconds.
restart() { systemctl reset-failed "$@"; systemctl restart "$@"; }
flags() { echo "EXTRA_ARGS=$*" >/etc/default/kubelet; restart kubelet; }

own_disk() { mkdir -p "$1"; mount -t tmpfs -o "${2:-size=8m}" tmpfs "$1"; }
fill() { ! dd if=/dev/zero of="$1/fill" bs=64k 2>/dev/null; }
fill_inodes() { mkdir "$1/fill"; local n=0; while touch "$1/fill/$((n++))" 2>/dev/null; do :; done; }
leave_tasks() { systemctl set-property --runtime "$1" "TasksMax=$(($(systemctl show -P TasksCurrent "$1") + $2))"; }
leave_descriptors() { prlimit --pid "$(pid "$1")" --nofile="$(($(find "/proc/$(pid "$1")/fd" -mindepth 1 | wc -l) + $2)):"; }

# Mounts a FUSE file system whose daemon never answers. Stopping the unit `hang` ends every call.
hang() {
    systemd-run -q --collect -u hang sh -c \
        "exec 3<>/opt/fuse && mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other hung $1 && exec sleep inf"
    until grep "^hung $1 " /proc/mounts; do systemctl is-active -q hang; sleep 0.1; done
}

pod() { kubectl run "$1" --image=localhost/busybox:lab --overrides='{"spec": {"nodeName": "worker128"}}' -- sleep inf; }
# Waits until the kubelet or the runtime has logged this about a new pod.
pod_fails() {
    local since
    since=$(date +%T.%N)
    pod "failing-$SRANDOM"
    until journalctl -u kubelet -u containerd --since "$since" | grep -i "$1"; do sleep 0.5; done >/dev/null
}
drop_pods() { kubectl delete pods --all --force >/dev/null 2>&1; }

# Types the commands in the advice that match a pattern, as an operator would.
advice() {
    nodehound check -o json --fail-on never | jq -r '.problems[0].advice' | sed -n 's/^\$ //p' | grep -E "$1" >/root/advice
    bash -e /root/advice
}
