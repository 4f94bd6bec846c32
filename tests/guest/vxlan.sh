#!/bin/bash
# A guest, through --vxlan, with a Linux vxlan device and Soft-RoCE in a guest of another daemon.
# All of it is captured, for tshark to judge.
here=$(realpath "$(dirname "$0")")
python=(/usr/bin/python3 -BIS)

# The far guest, which is number 9 to the near one. Its streams carry the tunnel's datagrams.
if [[ ${1:-} == --inside ]]; then
	set -e
	exec 3>&1 >&2
	modprobe -a veth vxlan rdma_rxe rdma_ucm
	ip -batch - <<-END
		netns add wire
		link add near type veth peer name wire netns wire
		address add 198.51.100.2/24 dev near
		link set near up
		link add vxlan0 mtu 1500 type vxlan id 4791 local 198.51.100.2 remote 198.51.100.1 dstport 4789
		address add 192.0.2.9/24 dev vxlan0
		link set vxlan0 up
	END
	ip -netns wire -batch - <<<$'address add 198.51.100.1/24 dev wire\nlink set wire up'
	ethtool -K vxlan0 tx off >/dev/null
	rdma link add rxe0 type rxe netdev vxlan0
	"${python[@]}" "$here/../support/relay.py" --listen </dev/null 3>&-
	exec ip netns exec wire "${python[@]}" "$here/udp_pipe.py" 198.51.100.1 198.51.100.2 >&3
fi

# shellcheck source=tests/support/guests.sh
. "$here/../support/guests.sh"

ends=127.$((1 + SRANDOM % 254)).$((SRANDOM % 256))
gid_of=([1]=$gid_v2 [9]=1)

tcp_crosses() {
	local stream=("${python[@]}" "$here/stream.py" 7001)
	meet 9 1 7001 "${stream[@]}" -- "${stream[@]}" 192.0.2.9
}

pings_both_ways() {
	rping_between 9 1 192.0.2.9
	rping_between 1 9 192.0.2.1
}

# interoperates GID_OPTION PROGRAM OPTION...: with each side as the server in turn.
interoperates() {
	local server client=1
	for server in 9 1; do
		meet $server $client 18515 "${@:2}" -n 20 "$1" "${gid_of[server]}" -- \
			"${@:2}" -n 20 "$1" "${gid_of[client]}" "192.0.2.$server"
		contains "$client_output" '^ *[0-9]+ +20 |^20 iters'
		lacks "$client_output$server_output" 'invalid data'
		client=9
	done
}

every_packet_was_accepted() {
	(($(counter mlx5_0 port_rcv_packets) > 0)) || fail 'no packet reached the NIC'
	equal "$(counter mlx5_0 port_rcv_errors) $(counter mlx5_0 rx_icrc_encapsulated)" '0 0'
	equal "$(<"$session/errors")" ''
}

decode() {
	tshark -r "$capture" -o ip.check_checksum:TRUE -o tcp.check_checksum:TRUE \
		--disable-protocol rpcordma -T fields "$@" 2>tshark.err || fail "$(<tshark.err)"
}

capture_decodes() {
	need tshark
	output=$(decode -Y 'arp || ip.src == 192.0.2.1' -e frame.protocols -e _ws.col.Info | cut -c 1-99)
	contains "$output" ':arp'
	contains "$output" ':tcp'
	contains "$output" 'ConnectRequest'
	contains "$output" 'RC RDMA Write First'
	equal "$(decode -e frame.number -Y 'ip.src == 192.0.2.1 && (frame.len > 1514 ||
		ip.checksum.status != 1 || tcp.checksum.status != 1 || (infiniband && _ws.malformed))')" ''
}

if ! PATH=$PATH:/usr/sbin:/sbin command -v ethtool >/dev/null; then
	echo '1..0 # SKIP ethtool is not installed'
	exit
fi
mkfifo "$tap_root/wire"
[[ ${TEST_FULL:-} ]] || kernels=("${kernels[-1]}")
for kernel in "${kernels[@]}"; do
	capture=$tap_root/$kernel.pcap
	# shellcheck disable=SC2094 # it is a FIFO
	RNICEMU_SOCKET='' rnicemu vm --kernel "$kernel" --append modprobe.blacklist=mlx5_core -- \
		bash "$here/vxlan.sh" --inside \
		> >(exec "${python[@]}" "$here/udp_pipe.py" "$ends.2" "$ends.1" >"$tap_root/wire") \
		<"$tap_root/wire" &
	far_pid=$!
	trap 'kill $far_pid; rm -rf "$tap_root"' EXIT
	boot "$kernel" --strict --vxlan "$ends.1,$ends.2" --pcap "$capture"
	patience=600 guest_check 'the vxlan device answers' guest 9 true
	guest_check 'TCP, both ways' tcp_crosses
	guest_check 'rping -V with Soft-RoCE' pings_both_ways
	guest_check 'ib_write_bw with Soft-RoCE' interoperates -x ib_write_bw -F -s 5000
	guest_check 'UD pingpong with Soft-RoCE' interoperates -g ibv_ud_pingpong -c -s 1001
	if [[ ${TEST_FULL:-} ]]; then
		guest_check 'ib_send_bw with Soft-RoCE' interoperates -x ib_send_bw -F -s 5000
		guest_check 'ib_read_bw with Soft-RoCE' interoperates -x ib_read_bw -F -s 5000 -o 16
		guest_check 'ib_atomic_bw with Soft-RoCE' interoperates -x ib_atomic_bw -F -o 16
	fi
	guest_check 'every packet of Soft-RoCE was accepted' every_packet_was_accepted
	shut_down 0
	kill $far_pid
	wait $far_pid
	trap 'rm -rf "$tap_root"' EXIT
	check "$kernel: tshark decodes what the guest sent, and finds its checksums right" capture_decodes
done
finish
