#!/bin/bash
# Stock programs on NICs with net=: on one switch, and on switches that --vxlan joins over loopback.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

declare -A prefix_length=([192.0.2.]=24 [2001:db8::]=64)

# nic MODEL PREFIX HOST NAME
nic() {
	echo "$1,net=$2$3/${prefix_length[$2]},name=$4"
}

# start TOPOLOGY PREFIX [OPTION...]: MODEL+MODEL is one daemon, and MODEL/MODEL two. The NIC "server"
# is host 1, and "client" host 2. The options are for the client's daemon.
start() {
	local server client here there
	server=$(nic "${1%[+/]*}" "$2" 1 server) client=$(nic "${1#*[+/]}" "$2" 2 client)
	if [[ $1 == *+* ]]; then
		start_daemon --nic "$server" --nic "$client" "${@:3}"
		server_socket=$RNICEMU_SOCKET server_log=$daemon_log
		return
	fi
	here=127.$((1 + SRANDOM % 254)).$((SRANDOM % 256)) there=$here.2:$(free_port) here+=.1
	start_daemon --nic "$server" --vxlan "$there,$here"
	server_socket=$RNICEMU_SOCKET server_log=$daemon_log
	start_daemon "${@:3}" --nic "$client" --vxlan "$here,$there"
}

# The sum of a counter over both NICs.
total() {
	local socket
	for socket in $(printf '%s\n' "$server_socket" "$RNICEMU_SOCKET" | sort -u); do
		RNICEMU_SOCKET=$socket rnicemu show counters --json
	done | awk -F '[:,]' -v name="\"$1\"" 'index($1, name) { n += $2; seen++ } END { if (seen) print n }'
}

lost_nothing() {
	local counter
	for counter in port_rcv_errors port_xmit_discards rx_socket_overflow retransmitted_packets; do
		equal "$counter $(total $counter)" "$counter 0"
	done
	lacks "$client_output"$'\n'"$server_output" '^rnicemu:|invalid data'
}

# meet SERVER_GID CLIENT_GID GID_OPTION PROGRAM OPTION...: the two exchange addresses over TCP.
meet() {
	local port command=("${@:4}")
	need "$4"
	port=$(free_port)
	RNICEMU_SOCKET=$server_socket start_server "${command[@]}" -p "$port" -d server "$3" "$1"
	await_server listening "$port"
	run_client "${command[@]}" -p "$port" -d client "$3" "$2" localhost
}

# connect SERVER_COMMAND... -- CLIENT_COMMAND...: through rdma_cm.
connect() {
	local command=()
	need "$1"
	while [[ $1 != -- ]]; do
		command+=("$1")
		shift
	done
	RNICEMU_SOCKET=$server_socket start_server "${command[@]}"
	await_server grep -q 'rdma_cm: listening on' "$server_log"
	run_client "${@:2}"
}

# verbs_program TOPOLOGY PREFIX GID_OPTION PROGRAM OPTION...
verbs_program() {
	start "$1" "$2"
	meet 3 3 "${@:3}"
	contains "$client_output" '^ *[0-9]+ +[0-9]+ +[0-9.]+ |^[0-9]+ iters'
	lost_nothing
}

rping_between() {
	connect rping -s -a "${1}1" -V -C 5 -S 9000 -- rping -c -I "${1}2" -a "${1}1" -V -v -C 5 -S 9000
	contains "$client_output" 'rdma-ping-4'
}

rping_checks_its_data() {
	start "$1" "$2"
	rping_between "$2"
	(($(total port_rcv_data) > 0)) || fail 'no data'
	lost_nothing
}

perftest_finds_its_nic_by_the_address() {
	start mlx5/hns 192.0.2. --nic mlx5 --nic mlx5,net=198.51.100.2/24
	connect ib_write_bw -R -F -n 100 -- ib_write_bw -d client -R -F -n 100 192.0.2.1
	contains "$client_output" '^ *65536 +100 '
}

multicast_reaches_the_member() {
	need mckey
	start "$1" 192.0.2.
	RNICEMU_SOCKET=$server_socket start_server stdbuf -oL mckey -m 239.1.2.3 -b 192.0.2.1
	await_server grep -q 'receiving data transfers' server.out
	run_client mckey -m 239.1.2.3 -b 192.0.2.2 -s
	contains "$server_output" 'test complete'
}

faults_apply() {
	start "$1" 192.0.2. --seed 1 --fault corrupt,every=50,nic=client --fault drop,every=70,nic=client
	meet 3 3 -g ibv_rc_pingpong -c -n 10 -s 30000
	lacks "$client_output$server_output" 'invalid data'
	(($(total rx_icrc_encapsulated) > 0 && $(total fault_drops) > 0)) || fail 'no fault applied'
}

# capture_decodes TOPOLOGY PREFIX GID_INDEX PROTOCOLS DISCOVERY
capture_decodes() {
	local sent rows
	need tshark
	start "$1" "$2" --pcap out.pcap
	meet "$3" "$3" -g ibv_rc_pingpong -c -n 2 -s 3501
	sent=$(total port_xmit_packets)
	rnicemu stop
	rows=$(tshark -r out.pcap -o ip.check_checksum:TRUE -o udp.ignore_ipv6_zero_checksum:TRUE \
		--disable-protocol rpcordma -T fields -e frame.protocols -e _ws.malformed -e _ws.expert.severity 2>tshark.err) || fail "$(<tshark.err)"
	equal "$(grep -c "^eth:ethertype:$4" <<<"$rows")" "$sent"
	contains "$rows" ":$5\\b"
	equal "$(grep -Ev $'\t\t(4194304)?$' <<<"$rows")" ''
}

programs_see_the_interface() {
	local port=/sys/class/infiniband/mlx5_0/ports/1
	start_daemon --nic mlx5,net=192.0.2.1/24,mtu=4096
	equal "$(emulated cat $port/gids/3)" 0000:0000:0000:0000:0000:ffff:c000:0201
	equal "$(emulated cat $port/gid_attrs/ndevs/3)" lo:1
	equal "$(emulated cat /sys/class/net/lo:1/address)" 02:52:c0:00:02:01
	contains "$(emulated ibv_devinfo)" 'active_mtu:.*4096'
}

address_outside_the_prefix_is_explained() {
	need rping
	start_daemon --nic mlx5,net=192.0.2.1/25
	! output=$(emulated rping -c -a 192.0.2.200 -C 1 2>&1) || fail "$output"
	contains "$output" '192.0.2.200 is outside of net=192.0.2.1/25'
}

refused() {
	exits "$1" rnicemu run "${@:3}" true
	contains "$output" "$2"
}

for topology in mlx5+hip09 hip09/mlx5; do
	for prefix in 192.0.2. 2001:db8::; do
		check "rping -V on $topology at ${prefix}1" rping_checks_its_data $topology $prefix
		check "UD pingpong on $topology at ${prefix}1" \
			verbs_program $topology $prefix -g ibv_ud_pingpong -c -n 50 -s 1001
	done
	check "writes at full rate on $topology" \
		verbs_program $topology 192.0.2. -x ib_write_bw -F -n 300 -q 4 -u 20 -b
	check "reads at full rate on $topology" \
		verbs_program $topology 2001:db8:: -x ib_read_bw -F -n 300 -u 20 -o 16
done
for joint in + /; do
	check "UC at full rate on mlx5${joint}mlx5" \
		verbs_program mlx5${joint}mlx5 192.0.2. -g ibv_uc_pingpong -c -n 2 -s 6000000
	check "faults apply on mlx5${joint}hns" faults_apply mlx5${joint}hns
done
check 'a multicast crosses the tunnel' multicast_reaches_the_member mlx5/mlx5
check 'rdma_cm picks the NIC whose prefix has the address' perftest_finds_its_nic_by_the_address
check 'a capture has each packet once' capture_decodes mlx5+mlx5 192.0.2. 3 ip:udp:infiniband arp
check 'a capture has both directions of a tunnel' \
	capture_decodes mlx5/mlx5 2001:db8:: 3 ipv6:udp:infiniband icmpv6
check 'GID 0 sends RoCE v1' capture_decodes mlx5/mlx5 192.0.2. 0 infiniband icmpv6
check 'programs see the address and the interface' programs_see_the_interface
check 'an address outside the prefix is explained' address_outside_the_prefix_is_explained
check 'net= needs a prefix' refused 2 "net is '192.0.2.1', but must be" --nic mlx5,net=192.0.2.1
check 'net= excludes addr=' refused 2 'addr= is for a UDP socket' --nic mlx5,addr=127.0.0.9,net=192.0.2.1/24
check '--vxlan needs a peer' refused 2 'names no peer' --nic mlx5,net=192.0.2.1/24 --vxlan 127.0.0.9
check '--vxlan needs a NIC on the switch' refused 2 'no NIC is on the switch' --vxlan 127.0.0.9,127.0.0.10
finish
