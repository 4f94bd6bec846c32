#!/bin/bash
# The example programs of librdmacm, and perftest through it.
# shellcheck source=tests/support/cm.sh
. "$(dirname "$0")/../support/cm.sh"

# pair MODEL[/CLIENT_MODEL] EXPECTED SERVER... -- CLIENT...: with a second model the client has a
# daemon of its own. A line of the client's output must match EXPECTED.
pair() {
	local models=$1 expected=$2 server=()
	shift 2
	while [[ $1 != -- ]]; do
		server+=("$1")
		shift
	done
	shift
	need "$1" jq
	serve "${models%/*}" "${server[@]}"
	[[ $models != */* ]] || start_daemon --nic "${models#*/}"
	run_client "${@/ADDRESS/$server_address}"
	contains "$client_output" "$expected"
	output=$client_output$'\n'$server_output
	# perftest's server tells the client to connect before it listens.
	[[ $1 != ib_* ]] || output=$(grep -v cm-late-listener <<<"$output")
	lacks "$output" '^rnicemu:'
}

# both MODELS EXPECTED ADDRESS_OPTION COMMAND...: the client's command only adds the address.
both() {
	pair "$1" "$2" "${@:4}" -- "${@:4}" ${3:+"$3"} ADDRESS
}

rping_validates() {
	pair "$1" 'rdma-ping-9:' rping -s -V -C 10 -S 4000 -- rping -c -V -v -C 10 -S 4000 -a "$2"
	carried 40000
}

persistent_server_outlasts_its_clients() {
	need rping jq
	serve mlx5 rping -s -P
	for _ in 1 2 3; do
		contains "$(emulated rping -c -V -v -C 2 -a localhost)" 'rdma-ping-1:'
	done
}

has_joined() {
	grep -q 'joined dgid' server.out
}

mckey_is_heard() {
	local group=239.$((SRANDOM % 256)).$((SRANDOM % 256)).1
	need mckey jq stdbuf
	start_daemon --nic mlx5
	start_server stdbuf -oL mckey -m "$group" -b "$(nic_address)"
	await_server has_joined
	[[ $1 == same ]] || start_daemon --nic mlx5
	run_client mckey -m "$group" -b "$(nic_address)" -s
	contains "$server_output" 'data transfers complete'
}

capture_shows_the_exchange() {
	need tshark rping jq
	start_daemon --nic mlx5 --pcap cm.pcap
	server_log=$daemon_log
	start_server rping -s -C 1
	await_server cm_listens
	run_client rping -c -C 1 -a localhost
	rnicemu stop
	wait "$daemon_pid"
	output=$(tshark -r cm.pcap -Y infiniband.mad -T fields -e _ws.col.Info | tr '\n' ' ')
	contains "$output" 'ConnectRequest.*ConnectReply.*ReadyToUse.*DisconnectRequest.*DisconnectReply'
	equal "$(tshark -r cm.pcap -Y infiniband.cm.req -T fields -e infiniband.cm.req.serviceid.dport)" \
		0x1c06
}

check 'rping -V reaches localhost' rping_validates mlx5 localhost
check 'rping -V on hip08' rping_validates hip08 ADDRESS
check 'rping -V between daemons' rping_validates hip09/mlx5 ADDRESS
check 'rping -V over IPv6' pair "mlx5,addr=::1,udp_port=$(free_port)" 'rdma-ping-1:' \
	rping -s -V -C 2 -a :: -- rping -c -V -v -C 2 -a ::1
check 'rping -q moves its own QP' pair mlx5 'rdma-ping-1:' \
	rping -s -q -C 2 -- rping -c -q -v -C 2 -a ADDRESS
check 'a persistent rping server outlasts its clients' persistent_server_outlasts_its_clients
for models in mlx5 hip09/hip09; do
	check "ucmatose on $models" both "$models" 'return status 0' -s ucmatose -c 20 -m
	check "udaddy on $models" both "$models" 'return status 0' -s udaddy -c 3
	check "rstream on $models" both "$models" '^custom' -s rstream -S 70000 -C 20 -I 2 -T v
	check "rdma_client on $models" pair "$models" 'end 0' rdma_server -- rdma_client -s ADDRESS
done
check 'rstream with blocking calls' both mlx5 '^custom' -s rstream -S 100 -C 20 -I 2 -T b
check 'rdma_xclient over XRC' pair mlx5 'end 0' rdma_xserver -c x -- rdma_xclient -c x -s ADDRESS
for test in 'write_bw' 'read_lat' 'send_bw -c UD -s 1024'; do
	# shellcheck disable=SC2086 # a program and its options
	check "ib_$test -R" both mlx5 '^ *[0-9]+[[:space:]]+50[[:space:]]' '' ib_$test -R -F -n 50
done
check 'ib_send_bw -R between daemons' both hip08/mlx5 '^ *65536[[:space:]]+50' '' ib_send_bw -R -F -n 50
check 'mckey on one NIC' mckey_is_heard same
check 'mckey between daemons' mckey_is_heard other
check 'tshark reads the CM exchange from a capture' capture_shows_the_exchange
finish
