# shellcheck shell=bash
# What cases.txt is written in. It runs in the node, which has the two pods a and b.

CONF=/etc/cni/net.d/10-bridge.conflist
A=$(basename "$(grep -l . /var/lib/cni/networks/lab/10.* | head -n1)")
VETH=$(ip -o link | grep -o 'veth[0-9a-f]\{8\}' | head -n1)
export A VETH

# Names another add-on in the config. The running pods keep the links that they have.
addon() { jq ".plugins[0] = $1" /root/conf >"$CONF"; }

# A flannel node with one peer.
flannel() {
    addon '{type: "flannel"}'
    mkdir -p /run/flannel
    printf 'FLANNEL_%s\n' NETWORK=10.244.0.0/16 SUBNET=10.244.0.1/24 MTU=1450 IPMASQ=true >/run/flannel/subnet.env
    ip link add flannel.1 mtu 1450 up type vxlan id 1 local 192.0.2.128 dev eth0 dstport 8472 nolearning
    ip address add 10.244.0.0/32 dev flannel.1
    ip neighbour add 10.244.1.0 lladdr 02:00:00:00:00:01 dev flannel.1 nud permanent
    bridge fdb add 02:00:00:00:00:01 dev flannel.1 dst 192.0.2.129
    ip route add 10.244.1.0/24 via 10.244.1.0 dev flannel.1 onlink
}

# Takes the pods off the bridge and gives each a route of its own, as Calico and the clouds' add-ons do.
routed() {
    addon "{type: \"$1\"}"
    jq -r '.result | "\(.interfaces[1].name) \(.ips[0].address)"' /var/lib/cni/results/lab-* | while read -r link address; do
        ip link set "$link" nomaster && ip route add "${address%/*}" dev "$link"
    done
    ip link set cni0 down
}

# A table of nftables with these rules at one hook, which may jump to a chain that accepts and to one that rejects.
site() {
    local rules
    printf -v rules '%s\n' "${@:2}"
    nft -f - <<RULES
table inet site {
    set friends { type ipv4_addr; flags interval; elements = { 10.244.0.0/16, 198.51.100.1, 198.51.100.7, 198.51.100.9 }; }
    chain open { accept; }
    chain shut { log prefix "accept "; reject with icmpx admin-prohibited; }
    chain $1 {
        type filter hook $1 priority filter + 10; policy drop;
        $rules
    }
}
RULES
}

restore() {
    nft delete table inet site 2>/dev/null || true
    cat /root/conf >"$CONF"
    iptables-restore </root/rules
    iptables-legacy -F && iptables-legacy -P FORWARD ACCEPT
    rm -rf /etc/sysctl.d/90-test.conf /run/NetworkManager
    for link in flannel.1 vpn0; do ip link delete $link 2>/dev/null || true; done
    for table in main 77; do ip route flush table $table root 10.244.0.0/16 2>/dev/null || true; done
    ip rule delete priority 77 2>/dev/null || true
    for link in $(ip -o link | grep -o 'veth[0-9a-f]\{8\}'); do ip link set "$link" master cni0 up mtu 1400; done
    ip address flush dev cni0 && ip link set cni0 up && ip address add 10.244.0.1/24 dev cni0
    ip link set eth0 up mtu 1500
    sysctl -qw net.ipv4.ip_forward=0 net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
}
