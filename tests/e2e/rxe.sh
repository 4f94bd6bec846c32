#!/bin/bash
# Interoperation with Linux's Soft-RoCE, and what else needs another kernel, in one boot of a guest.
here=$(dirname "$0")
[[ ${1:-} == --inside ]] || exec "$here/rxe-guest" --timeout "${RXE_TIMEOUT:-900}" -- \
	env TEST_FILTER="${TEST_FILTER:-}" bash "$0" --inside

# shellcheck source=tests/support/hosts.sh
. "$here/../support/hosts.sh"

ip netns attach rxe $$ && ip address add 2001:db8::1/64 dev veth0 nodad &&
	ip -netns peer address add 2001:db8::2/64 dev veth1 nodad || exit
# A second Soft-RoCE device is behind a tunnel that crosses the same veth pair.
ip -batch - <<END && rdma link add rxe_tunnel type rxe netdev vxlan0 || exit
link add vxlan0 type vxlan id 4791 local 192.0.2.1 remote 192.0.2.2 dstport 4789
address add 198.51.100.1/24 dev vxlan0
address add 2001:db8:1::1/64 dev vxlan0 nodad
link set vxlan0 up
END
echo "# Soft-RoCE of Linux $(uname -r)"

declare -A host_number=([rxe]=1 [peer]=2) gid_index=([rxe]=1) device=([rxe]=rxe0 [peer]=nic)
ipv4=192.0.2. tunnel=()

start_peer() {
	local address=addr=$2
	((${#tunnel[@]} == 0)) || address=net=$2/24
	start_host peer --nic "$1,name=nic,$address" "${tunnel[@]}"
	gid_index[peer]=$(number peer nics gid_index)
}

# through_tunnel COMMAND...: with the NIC on the switch, and Soft-RoCE on the vxlan device.
through_tunnel() {
	tunnel=(--vxlan '192.0.2.2,192.0.2.1') ipv4=198.51.100. device[rxe]=rxe_tunnel
	gid_index[rxe]=$(basename "$(grep -ls ffff:c633:6401 /sys/class/infiniband/rxe_tunnel/ports/1/gids/{0..7} || true)")
	"$@"
}

accepted_every_packet() {
	(($(number peer counters port_rcv_packets) > 0)) || fail 'no packet reached the emulated NIC'
	none_of peer port_rcv_errors port_xmit_discards rx_bad_opcode rx_bad_length
}

# interoperates MODEL GID_OPTION PROGRAM OPTION...: with each side as the server in turn.
interoperates() {
	local gid=$2 server=rxe client=peer
	start_peer "$1" "${ipv4}2"
	shift 2
	for _ in 1 2; do
		between $server $client tcp "$@" -d "${device[$server]}" "$gid" "${gid_index[$server]}" -- \
			"$@" -d "${device[$client]}" "$gid" "${gid_index[$client]}" "192.0.2.${host_number[$server]}"
		contains "$client_output" '^ *[0-9]+ +50 |^50 iters'
		lacks "$client_output$(<server.out)" 'invalid data'
		server=peer client=rxe
	done
	accepted_every_packet
}

pings() {
	local prefix=$2 server=rxe client=peer options
	start_peer "$1" "${prefix}2"
	for _ in 1 2; do
		options=(-a "$prefix${host_number[$server]}" -V -v -C 3 -S 5000)
		between $server $client cm rping -s "${options[@]}" -- rping -c "${options[@]}"
		contains "$client_output" 'rdma-ping-2'
		server=peer client=rxe
	done
	accepted_every_packet
}

# This kernel refuses GSO on such an interface, and UC would not survive the loss of one packet.
works_without_checksum_offload() {
	need ethtool
	on peer ethtool -K veth1 tx off
	interoperates mlx5 -g ibv_uc_pingpong -c -n 50 -s 5000
}

taken_port_names_the_way_out() {
	exits 125 rnicemu run --nic mlx5 true
	contains "$output" 'Soft-RoCE.*udp_port='
	contains "$(rnicemu run --nic mlx5,udp_port=4792 ibv_devices)" mlx5_0
}

# The daemon is no ancestor of its clients, so Yama lets it in only because they name it.
works_under_yama() {
	local build
	build=$(dirname "$(command -v rnicemu)")
	echo 1 >/proc/sys/kernel/yama/ptrace_scope
	# These changes stay in the guest.
	for ((; ${#build} > 1; )); do
		chmod o+x "$build"
		build=$(dirname "$build")
	done
	chmod o+x "$tap_root"
	chown nobody "$scratch"
	# shellcheck disable=SC2016 # for the inner shell
	output=$(on peer setpriv --reuid=nobody --regid=nogroup --clear-groups bash -ec '
		export RNICEMU_SOCKET=$PWD/socket
		rnicemu daemon --detach
		trap "rnicemu stop" EXIT
		rnicemu run ibv_rc_pingpong -g 3 -c -n 50 &
		until [[ $(ss -Hltn) ]]; do kill -0 $!; done
		rnicemu run ibv_rc_pingpong -g 3 -c -n 50 localhost
		wait $!' 2>&1) || fail "$output"
	contains "$output" '^50 iters'
	lacks "$output" 'invalid data'
}

moves_data_in_huge_pages() {
	echo 8 >/proc/sys/vm/nr_hugepages
	output=$(on peer "$(dirname "$(command -v rnicemu)")/tests/verbs/mem/hugetlb" 2>&1) || fail "$output"
	contains "$output" '^ok '
	lacks "$output" '^not ok '
}

for model in mlx5 hip09; do
	for test in write send; do
		check "ib_${test}_bw, $model and Soft-RoCE" interoperates $model -x ib_${test}_bw -F -n 50 -s 5000
	done
	# perftest asks each NIC for as many outstanding reads as the other allows, unless told.
	check "ib_read_bw, $model and Soft-RoCE" interoperates $model -x ib_read_bw -F -n 50 -s 5000 -o 16
	check "ib_atomic_bw, $model and Soft-RoCE" interoperates $model -x ib_atomic_bw -F -n 50 -o 16
	check "UD pingpong, $model and Soft-RoCE" interoperates $model -g ibv_ud_pingpong -c -n 50 -s 1001
	check "rping -V, $model and Soft-RoCE" pings $model 192.0.2.
	check "VXLAN: ib_write_bw, $model and Soft-RoCE" \
		through_tunnel interoperates $model -x ib_write_bw -F -n 50 -s 5000
	check "VXLAN: UD pingpong, $model and Soft-RoCE" \
		through_tunnel interoperates $model -g ibv_ud_pingpong -c -n 50 -s 1001
	check "VXLAN: rping -V, $model and Soft-RoCE" through_tunnel pings $model 198.51.100.
done
check 'VXLAN: rping -V over IPv6, mlx5 and Soft-RoCE' through_tunnel pings mlx5 2001:db8:1::
# hns has no UC.
check 'UC pingpong, mlx5 and Soft-RoCE' interoperates mlx5 -g ibv_uc_pingpong -c -n 50 -s 5000
check 'rping -V over IPv6, mlx5 and Soft-RoCE' pings mlx5 2001:db8::
check 'an interface without checksum offload loses nothing' works_without_checksum_offload
check 'the port that Soft-RoCE holds is refused with the way out' taken_port_names_the_way_out
check 'an ordinary user moves data under Yama ptrace_scope 1' works_under_yama
check 'data moves through hugetlb pages, and an unmapped one stays pinned' moves_data_in_huge_pages
finish
