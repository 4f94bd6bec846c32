# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# mlx5e, with the offloads that it turns on by itself. The guest's own stack is the judge.

# The second IPv4 network is that of the hns process.
add_addresses() {
	ip address add "2001:db8::$RNICEMU_GUEST/64" dev "$(netdev)"
	ip address add "198.51.100.$RNICEMU_GUEST/24" dev "$(netdev)"
	wait_until has_gid "ffff:c633:640$RNICEMU_GUEST"
}

both_add_addresses() {
	guest 1 add_addresses
	guest 2 add_addresses
}
TEST_FILTER='' guest_check 'netdev: new addresses become GIDs' both_add_addresses

# statistic NAME: as ethtool has it.
statistic() {
	ethtool -S "$(netdev)" | awk -v name="$1:" '$1 == name { print $2 }'
}

own_mac() {
	cat "/sys/class/net/$(netdev)/address"
}

finds_neighbor() {
	ip neighbour flush to "$1"
	ping_once "$1"
	contains "$(ip neighbour show to "$1")" "lladdr $2"
}

neighbor_is_found() {
	guest 1 finds_neighbor "$1" "$(guest 2 own_mac)"
}
guest_check 'netdev: ARP and ping' neighbor_is_found 198.51.100.2
guest_check 'netdev: neighbour discovery and ping over IPv6' neighbor_is_found 2001:db8::2

checksum_errors() {
	nstat -asz | awk '/CsumErrors/ { n += $2 } END { print n }'
}

# tcp_is_segmented ADDRESS: with receive offload off at the far end, Linux checks each checksum.
tcp_is_segmented() {
	local stream=(/usr/bin/python3 -BIS "$here/stream.py" 7001) bytes frames
	need ethtool
	bytes=$(guest 1 statistic tx_tso_bytes) frames=$(guest 2 statistic rx_packets_phy)
	meet 2 1 7001 "${stream[@]}" -- "${stream[@]}" "$1"
	(($(guest 1 statistic tx_tso_bytes) - bytes > 2 << 20)) || fail 'the driver did not use TSO'
	(($(guest 2 statistic rx_packets_phy) - frames > (4 << 20) / 1500)) || fail 'too few frames came'
	(($(guest 2 statistic rx_csum_complete) > 0)) || fail 'the NIC gave no checksums'
	equal "$(guest 1 checksum_errors) $(guest 2 checksum_errors)" '0 0'
}
guest_check 'netdev: TCP with TSO and checksums' tcp_is_segmented 192.0.2.2
guest_check 'netdev: TCP with TSO and checksums over IPv6' tcp_is_segmented 2001:db8::2

# A compressed CQE has no hash, and the driver warns if it must turn that off itself.
compress_cqes() {
	[[ $1 == off ]] || ethtool -K "$(netdev)" rxhash off
	ethtool --set-priv-flags "$(netdev)" rx_cqe_compress "$1"
	[[ $1 == on ]] || ethtool -K "$(netdev)" rxhash on
}

tcp_with_compressed_cqes() {
	need ethtool
	guest 2 compress_cqes on
	tcp_is_segmented 192.0.2.2
	(($(guest 2 statistic rx_cqe_compress_pkts) > 0)) || fail 'no CQE was compressed'
	guest 2 compress_cqes off
}
guest_check 'netdev: TCP with compressed CQEs' tcp_with_compressed_cqes

set_mtu() {
	ip link set "$(netdev)" mtu "$1"
	contains "$(ibv_devinfo)" "active_mtu:\s+$2 "
}

jumbo_frames_pass() {
	local before
	need ethtool
	guest 1 set_mtu 9000 4096
	guest 2 set_mtu 9000 4096
	before=$(guest 2 statistic rx_bytes)
	guest 1 ping_once -s 8972 192.0.2.2
	(($(guest 2 statistic rx_bytes) - before >= 9014)) || fail 'the driver did not count the frame'
	meet 2 1 18515 ibv_ud_pingpong -g "$gid_v2" -c -n 5 -s 4096 -- \
		ibv_ud_pingpong -g "$gid_v2" -c -n 5 -s 4096 192.0.2.2
	guest 2 set_mtu 1500 1024
	guest 1 set_mtu 1500 1024
}
guest_check 'netdev: an MTU of 9000 passes jumbo frames, and RoCE at 4096' jumbo_frames_pass

passes_self_test() {
	need ethtool
	output=$(guest 1 ethtool -t "$(guest 1 netdev)")
	contains "$output" '^Loopback Test\s+0$'
}
guest_check "netdev: the driver's self-test passes, with loopback" passes_self_test

add_vlan() {
	ip link add vlan5 link "$(netdev)" type vlan id 5
	ip address add "203.0.113.$RNICEMU_GUEST/24" dev vlan5
	ip link set vlan5 up
	wait_until has_gid "ffff:cb00:710$RNICEMU_GUEST"
}

vlan_carries_both() {
	guest 1 add_vlan
	guest 2 add_vlan
	guest 1 ping_once 203.0.113.2
	rping_between 2 1 203.0.113.2
	guest 1 ip link delete vlan5
	guest 2 ip link delete vlan5
}
guest_check 'netdev: a VLAN carries ping and RoCE' vlan_carries_both

carrier_is() {
	[[ $(cat "/sys/class/net/$(netdev)/carrier") == "$1" ]]
}

link_follows_the_port() {
	rnicemu fault port=down,nic=mlx5_0
	guest 1 wait_until carrier_is 0
	guest 1 wait_until port_is DOWN
	rnicemu fault --clear
	guest 1 wait_until carrier_is 1
	guest 1 wait_until port_is ACTIVE
	guest 1 ping_once 192.0.2.2
}
guest_check 'netdev: the carrier and the RDMA port follow port=down' link_follows_the_port

# Linux drops IPv6 addresses with the link, and adds GIDs again in an order of its own.
port_follows_the_link() {
	local device
	device=$(netdev)
	ip address delete 198.51.100.1/24 dev "$device"
	ip link set "$device" down
	wait_until port_is DOWN
	ip link set "$device" up
	wait_until port_is ACTIVE
	add_addresses
	ping_once 192.0.2.2
}
guest_check 'netdev: the RDMA port follows ip link' guest 1 port_follows_the_link

# The kernel keeps a reading of hw_counters for some milliseconds, far less than a request takes.
rdma_counts() {
	echo "$(<"$port/counters/port_xmit_packets") $(<"$port/counters/port_rcv_packets")" \
		"$(<"$port/hw_counters/rx_write_requests")"
}

roce_is_counted() {
	local writes=(ib_write_bw -F -x "$gid_v2" -n 10 -s 8192) sent received requests now
	read -r sent _ <<<"$(guest 1 rdma_counts)"
	read -r _ received requests <<<"$(guest 2 rdma_counts)"
	meet 2 1 18515 "${writes[@]}" -- "${writes[@]}" 192.0.2.2
	read -ra now <<<"$(guest 1 rdma_counts) $(guest 2 rdma_counts)"
	equal "$((now[0] - sent)) $((now[4] - received)) $((now[5] - requests))" '80 80 10'
}
guest_check 'netdev: sysfs counts RoCE packets and requests' roce_is_counted
