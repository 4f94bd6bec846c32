#!/bin/bash
# --pcap on real runs, with tshark as the judge.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

# tshark guesses at protocols inside the payloads, and finds our test data malformed.
decode() {
	tshark -r out.pcap -o ip.check_checksum:TRUE \
		--disable-protocol rpcordma "$@" 2>tshark.err || fail "$(<tshark.err)"
}

# pair SERVER_NIC CLIENT_NIC PROGRAM OPTION...
pair() {
	local port server=$1 client=$2
	shift 2
	port=$(free_port)
	run_pair "$port" "$@" -p "$port" -d "$server" -- "$@" -p "$port" -d "$client" localhost
}

stop_daemon() {
	kill "$daemon_pid"
	wait "$daemon_pid"
	tap_daemons=()
}

packets_sent() {
	rnicemu show counters --json | awk -F '[:,]' '/"port_xmit_packets"/ { n += $2 } END { print n }'
}

every_packet_decodes() {
	local sent rows opcode
	need tshark ib_write_bw ibv_ud_pingpong
	start_daemon --nic mlx5,name=one --nic mlx5,name=two --pcap out.pcap
	pair one "$1" ib_write_bw -F -n 5 -s 3501
	pair one "$1" ib_read_bw -F -n 5 -s 3501
	pair one "$1" ib_atomic_bw -F -n 5
	pair one "$1" ibv_rc_pingpong -g 3 -n 2 -s 3501
	pair one "$1" ibv_uc_pingpong -g 3 -n 2 -s 13
	pair one "$1" ibv_ud_pingpong -g 3 -n 2 -s 13
	sent=$(packets_sent)
	stop_daemon

	rows=$(decode -T fields -e infiniband.bth.opcode -e _ws.malformed -e _ws.expert.severity)
	equal "$(wc -l <<<"$rows")" "$sent"
	# Each has an opcode, is not malformed, and draws no more than a note (0x400000) from tshark.
	equal "$(grep -Ev $'^[0-9]+\t\t(4194304)?$' <<<"$rows")" ''
	for opcode in 0 1 2 6 7 8 12 13 14 15 17 18 20 36 100; do
		contains "$rows" "^$opcode\\b"
	done
}

# A CNP has opcode 0x81, DSCP 48, and 16 reserved bytes between its BTH and its ICRC.
marks_and_cnps_decode() {
	local marked
	need tshark ibv_rc_pingpong
	start_daemon --nic mlx5,name=one --nic hip09,name=two --pcap out.pcap --fault ecn,nic=one,count=1
	pair one two ibv_rc_pingpong -g 3 -n 2 -c
	stop_daemon
	marked=$(decode -Y 'ip.dsfield.ecn == 3' -T fields -e ip.src)
	equal "$(decode -Y 'infiniband.bth.opcode == 129 && !_ws.malformed' -T fields \
		-e ip.dst -e ip.dsfield.dscp -e udp.length)" "$marked"$'\t48\t40'
}

bandwidth_run_loses_nothing() {
	local sent
	need capinfos ib_write_bw
	start_daemon --nic mlx5 --pcap out.pcap
	pair mlx5_0 mlx5_0 ib_write_bw -F -n 1000
	sent=$(packets_sent)
	stop_daemon
	equal "$(capinfos -TMrc out.pcap | cut -f 2)" "$sent"
	rm out.pcap
}

full_disk_is_reported_once_and_traffic_goes_on() {
	need ibv_rc_pingpong
	start_daemon --nic mlx5 --pcap /dev/full
	pair mlx5_0 mlx5_0 ibv_rc_pingpong -g 3 -n 100 -c
	stop_daemon
	equal "$(grep -c 'capture /dev/full: No space left' "$daemon_log")" 1
}

check 'tshark decodes a capture of one NIC' every_packet_decodes one
check 'tshark decodes a capture of two NICs, with each packet once' every_packet_decodes two
check 'tshark decodes an ECN mark and the CNP that answers it' marks_and_cnps_decode
check 'a capture keeps up with a bandwidth run' bandwidth_run_loses_nothing
check 'a full disk is reported once, and traffic goes on' full_disk_is_reported_once_and_traffic_goes_on
finish
