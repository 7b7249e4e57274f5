# shellcheck shell=bash
# The healthy layouts of add-ons that the lab cannot run, made with ip and iptables around two stand-in pods.
# An empty bridge stands in for a dummy link and for a port of Open vSwitch, which the lab's kernel lacks.

addon() { jq -n "{name: \"k8s\", cniVersion: \"0.4.0\", plugins: [$1]}" >/etc/cni/net.d/10-bridge.conflist; }

# pod N LINK ADDRESS [MTU]: a namespace with a veth, and a process in a cgroup that is named as a pod's.
pod() {
    ip netns add "pod$1"
    ip link add "$2" up mtu "${4:-1500}" type veth peer name eth0 mtu "${4:-1500}" netns "pod$1"
    printf 'link set lo up\nlink set eth0 up\naddress add %s dev eth0\n' "$3" | ip -n "pod$1" -batch -
    systemd-run --quiet --collect --unit "stand-in-$1" --slice "pod$(printf %032x "$1")" --service-type exec \
        --property "NetworkNamespacePath=/run/netns/pod$1" sleep inf
}

# routed N LINK ADDRESS [MTU]: a pod whose gateway is an address that nobody has, and a route to it.
routed() {
    pod "$1" "$2" "$3/32" "${4:-1500}"
    ip -n "pod$1" route add 169.254.1.1 dev eth0
    ip -n "pod$1" route add default via 169.254.1.1
    ip route add "$3" dev "$2"
}

pin_gateway() { ip -n "pod$1" neighbour add 169.254.1.1 lladdr "$(cat "/sys/class/net/$2/address")" dev eth0; }
bare() { ip link add "$1" type bridge; }
rules() { printf '*%s\n%s\nCOMMIT\n' "$1" "$(cat)" | iptables-restore --noflush; }
reaches() { for address; do busybox ping -q -c1 -W5 "$address" >/dev/null; done; }

calico() {
    addon '{type: "calico"}, {type: "portmap"}'
    for n in 1 2; do
        routed $n cali0$n 10.244.7.$n 1450
        ip link set cali0$n address ee:ee:ee:ee:ee:ee
        sysctl -qw net.ipv4.conf.cali0$n.{proxy_arp,route_localnet,forwarding}=1 net.ipv4.neigh.cali0$n.proxy_delay=0
    done
    # Proxy ARP answers only for an address to which the node has a route.
    ip route replace default via 192.0.2.1
    ip route add blackhole 10.244.7.0/26 proto 80
    ip link add vxlan.calico mtu 1450 up type vxlan id 4096 local 192.0.2.128 dev eth0 dstport 4789 nolearning
    ip address add 10.244.7.0/32 dev vxlan.calico
    ip neighbour add 10.244.9.0 lladdr 66:00:00:00:00:09 dev vxlan.calico nud permanent
    bridge fdb add 66:00:00:00:00:09 dev vxlan.calico dst 192.0.2.129
    ip route add 10.244.9.0/26 via 10.244.9.0 dev vxlan.calico onlink proto 80
    rules filter <<'RULES'
:FORWARD DROP
:cali-FORWARD -
:cali-from-wl-dispatch -
:cali-to-wl-dispatch -
:cali-fw-cali01 -
-A FORWARD -j cali-FORWARD
-A FORWARD -m mark --mark 0x10000/0x10000 -j ACCEPT
-A cali-FORWARD -j MARK --set-xmark 0x0/0xe0000
-A cali-FORWARD -i cali+ -j cali-from-wl-dispatch
-A cali-FORWARD -o cali+ -j cali-to-wl-dispatch
-A cali-from-wl-dispatch -i cali01 -g cali-fw-cali01
-A cali-from-wl-dispatch -j DROP
-A cali-to-wl-dispatch -j DROP
-A cali-fw-cali01 -p udp --dport 4789 -j DROP
-A cali-fw-cali01 -j MARK --set-xmark 0x10000/0x10000
RULES
    reaches 10.244.7.{1,2}
}

calico_ebpf() {
    calico
    ip link add bpfin.cali up type veth peer name bpfout.cali
    sysctl -qw net.ipv4.ip_forward=0
}

cilium() {
    addon '{type: "cilium-cni"}'
    ip link add cilium_host up arp off type veth peer name cilium_net arp off
    ip link set cilium_net up
    ip link add cilium_vxlan up type vxlan dstport 8472 external
    ip address add 10.244.7.9/32 dev cilium_host
    ip route add 10.244.7.0/24 via 10.244.7.9 dev cilium_host
    ip route add 10.244.9.0/24 via 10.244.7.9 dev cilium_host mtu 1450
    ip rule add priority 100 lookup local; ip rule delete priority 0
    ip rule add priority 9 fwmark 0x200/0xf00 lookup 2004
    for n in 1 2; do
        pod $n lxc0$n 10.244.7.$n/32
        ip -n pod$n route add 10.244.7.9 dev eth0
        ip -n pod$n route add default via 10.244.7.9 mtu 1450
    done
}

open_vswitch() {
    bare ovs-system; bare br-int; bare "$1"
    ip link set "$1" up mtu "$2"; ip address add "$3/24" dev "$1"
    for n in 1 2; do
        pod $n web-0$n 10.244.7.1$n/24 "$2"
        ip -n pod$n route add default via 10.244.7.1
    done
}

ovn() {
    addon '{type: "ovn-k8s-cni-overlay"}'
    open_vswitch ovn-k8s-mp0 1400 10.244.7.2
    ip route add 10.244.0.0/16 via 10.244.7.1
    ip rule add priority 30 fwmark 0x1745ec lookup 7
    sysctl -qw net.ipv4.ip_forward=0 net.ipv4.conf.ovn-k8s-mp0.forwarding=1
    iptables -P FORWARD DROP
}

antrea() {
    addon '{type: "antrea"}, {type: "portmap"}, {type: "bandwidth"}'
    open_vswitch antrea-gw0 1450 10.244.7.1
    ip route add 10.244.9.0/24 via 10.244.9.1 dev antrea-gw0 onlink
}

kube_router() {
    addon '{type: "bridge", bridge: "kube-bridge", isDefaultGateway: true}'
    ip link add kube-bridge up type bridge; ip address add 10.244.7.1/24 dev kube-bridge
    bare kube-dummy-if; ip link set kube-dummy-if up; ip address add 10.96.0.10/32 dev kube-dummy-if
    for n in 1 2; do
        pod $n veth0$n 10.244.7.1$n/24
        ip link set veth0$n master kube-bridge
        ip -n pod$n route add default via 10.244.7.1
    done
    ip route add 10.244.9.0/24 via 192.0.2.129 proto zebra
    ip rule add priority 32765 from 10.244.7.0/24 lookup 77
    rules filter <<'RULES'
:FORWARD DROP
:KUBE-ROUTER-FORWARD -
:KUBE-POD-FW-A -
-A FORWARD -j KUBE-ROUTER-FORWARD
-A FORWARD -i kube-bridge -j ACCEPT
-A FORWARD -o kube-bridge -j ACCEPT
-A KUBE-ROUTER-FORWARD -d 10.244.7.11 -j KUBE-POD-FW-A
-A KUBE-ROUTER-FORWARD -m mark --mark 0x20000/0x20000 -j ACCEPT
-A KUBE-POD-FW-A -m mark ! --mark 0x10000/0x10000 -j REJECT
RULES
    reaches 10.244.7.1{1,2}
}

# The pods have addresses of the node's own subnet, and the second is on a secondary interface.
aws() {
    addon '{type: "aws-cni"}, {type: "egress-cni"}, {type: "portmap"}'
    ip link add ens6 up type veth peer name vpc6; ip link set vpc6 up
    ip address add 192.0.2.60/24 dev ens6 noprefixroute
    ip route add 192.0.2.1 dev ens6 table 2; ip route add default via 192.0.2.1 dev ens6 table 2
    for n in 1 2; do
        routed $n eni0$n 192.0.2.6$n; pin_gateway $n eni0$n
        ip rule add priority 512 to 192.0.2.6$n lookup main
    done
    ip rule add priority 1024 fwmark 0x80/0x80 lookup main
    ip rule add priority 1536 from 192.0.2.62 lookup 2
    sysctl -qw net.ipv4.conf.eth0.rp_filter=2
    reaches 192.0.2.6{1,2}
}

azure() {
    addon '{type: "azure-vnet"}, {type: "portmap"}'
    for n in 1 2; do
        routed $n azv0$n 192.0.2.6$n
        ip link set azv0$n address aa:aa:aa:aa:aa:aa; pin_gateway $n azv0$n
        sysctl -qw net.ipv4.conf.azv0$n.proxy_arp=1
    done
    reaches 192.0.2.6{1,2}
}

restore() {
    local name priority
    systemctl stop 'stand-in-*'
    for name in $(ip -json link | jq -r '.[].ifname | select(test("^(lo$|eth0)") | not)'); do
        ip link delete "$name" 2>/dev/null || true
    done
    for name in pod1 pod2; do ip netns delete $name 2>/dev/null || true; done
    ip rule add priority 0 lookup local 2>/dev/null || true
    for priority in $(ip -json rule | jq '.[].priority | select(. > 0 and . < 32766)'); do
        ip rule delete priority "$priority"
    done
    ip route flush root 10.244.0.0/16
    iptables -P FORWARD ACCEPT; iptables -F FORWARD
    sysctl -qw net.ipv4.ip_forward=0 net.ipv4.ip_forward=1 net.ipv4.conf.eth0.rp_filter=0
}
