# shellcheck shell=bash
# What the cases in this directory are written in. It runs in the node.

DIR=/etc/cni/net.d BIN=/opt/cni/bin
CONF=$DIR/10-bridge.conflist GOOD=/opt/node-lab/files/10-bridge.conflist

# A rename, so that containerd never sees half a file.
put() { cat >"$DIR/new.tmp" && mv "$DIR/new.tmp" "${1:-$CONF}"; }
list() { jq "$1" "$CONF" | put; }
text() { sed -z "$1" "$CONF" | put; }
bridge() { list ".plugins[0] |= ($1)"; }
ipam() { list ".plugins[0].ipam |= ($1)"; }
ptp() { bridge '{type: "ptp", ipam}'; }
append() { list ".plugins += [$1]"; }
prepend() { list ".plugins = [$1] + .plugins"; }
# The first plugin by itself, as an earlier file.
single() { jq ".plugins[0] + {name, cniVersion} | $2" "$CONF" | put "$DIR/$1"; }

# Each of these replaces a plugin's link to the packaged binary.
copy() { rm "$BIN/$1" && cp "/usr/lib/cni/$1" "$BIN/"; }
plugin() { rm -f "$BIN/$1" && printf '%b\n' "$2" >"$BIN/$1" && chmod 755 "$BIN/$1"; }
patch() { copy "$1" && printf '%b' "$3" | dd "of=$BIN/$1" bs=1 "seek=$2" conv=notrunc status=none; }

uninstall_nft() { mv /usr/sbin/nft /root/nft; }

lease() {
    mkdir -p /var/lib/cni/networks/lab
    for host in $(seq "$1" "$2"); do printf 'gone\r\neth0' >"/var/lib/cni/networks/lab/10.244.0.$host"; done
}

# containerd ignores a file that is merely created, but not one that is removed.
reload() { : >"$DIR/reload.tmp" && rm "$DIR/reload.tmp"; }

# The kubelet removes a pod's directory once it has stopped working on it, which it cannot while CNI is broken.
await_last_pod() {
    systemctl is-active -q kubelet || return 0
    timeout 120 sh -c 'while ls /var/lib/kubelet/pods | grep -q .; do sleep 0.1; done'
}

# A rename, because the kubelet's garbage collection may call a plugin at any time, which then writes to its store.
discard() { if [[ -e $1 ]]; then mv "$1" "$1.$SRANDOM"; fi; }

restore() {
    put <"$GOOD"
    find "$DIR" -mindepth 1 ! -path "$CONF" -delete
    if mountpoint -q "$BIN"; then umount -l "$BIN"; fi
    discard "$BIN"
    mkdir "$BIN" && ln -s /usr/lib/cni/* "$BIN"
    if [[ -e /root/nft ]]; then mv /root/nft /usr/sbin/; fi
    await_last_pod
    discard /var/lib/cni/networks
    if [[ -e /sys/class/net/cni0 ]]; then ip link delete cni0; fi
}

cri() {
    : >/tmp/headers
    curl -sS --max-time 20 --http2-prior-knowledge --unix-socket /run/containerd/containerd.sock \
        -H 'content-type: application/grpc' -H 'te: trailers' --data-binary "@$2" \
        -D /tmp/headers -o "$3" "http://localhost/runtime.v1.RuntimeService/$1"
    grep -q '^grpc-status: 0' /tmp/headers
}

# Makes the call with which the kubelet starts a pod, and prints the runtime's error if it fails.
sandbox() {
    local id
    id=$(printf %08x "$SRANDOM")
    # A gRPC frame that holds {config: {metadata: {name: ID, uid: ID, namespace: ID}, linux: {}}}.
    printf '\0\0\0\0\x24\n\x22\n\x1e\n\b%s\x12\b%s\x1a\b%s\x42\0' "$id" "$id" "$id" >/tmp/request
    if ! cri RunPodSandbox /tmp/request /tmp/sandbox; then
        grep '^grpc-message' /tmp/headers || echo "no answer"
        return 1
    fi
    cri RemovePodSandbox /tmp/sandbox /dev/null || true
}
