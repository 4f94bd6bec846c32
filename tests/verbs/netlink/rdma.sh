#!/bin/bash
# iproute2's `rdma` command.
# shellcheck source=tests/support/cm.sh
. "$(dirname "$0")/../../support/cm.sh"

PATH=$PATH:/usr/sbin:/sbin

# ask FILTER ARGUMENT...: what jq makes of the answer.
ask() {
	emulated rdma -j "${@:2}" | jq -r "$1" | paste -sd ' '
}

links_follow_the_port() {
	need rdma jq
	start_daemon --nic mlx5 --nic hns
	rnicemu fault port=down,nic=hns_0
	equal "$(ask '.[] | .ifname, .port, .state, .physical_state, .netdev' link)" \
		'mlx5_0 1 ACTIVE LINK_UP lo:1 hns_0 1 DOWN DISABLED lo:2'
}

devices_agree_with_sysfs() {
	need rdma jq
	start_daemon --nic mlx5
	equal "$(ask '.[] | .fw, .node_guid' dev show mlx5_0)" \
		"$(emulated cat /sys/class/infiniband/mlx5_0/{fw_ver,node_guid} | paste -sd ' ')"
}

has_pinged() {
	(($(counter rx_write_requests) > 0))
}

resources_of_a_connection() {
	local qpn
	need rdma jq rping
	serve "$1" rping -s -S 100
	equal "$(ask '.[] | .state, .comm, .["src-addr"]' resource show cm_id)" 'LISTEN rping 0.0.0.0:7174'
	emulated rping -c -S 100 -a localhost &
	await_server has_pinged
	equal "$(ask '.[] | .qp, .cq, .cm_id, .ctx' resource)" '2 2 3 2'
	equal "$(ask 'sort_by(.lqpn)[] | .lqpn, .rqpn, .state, .pid' resource show qp)" \
		"$(rnicemu show qps --json | jq -r '.[] | .qpn, .dest_qpn, .state, .pid' | paste -sd ' ')"
	qpn=$(ask '.[0].lqpn' resource show qp)
	equal "$(ask '.[] | .lqpn, .type' resource show qp link "$1_0/1" lqpn "$qpn")" "$qpn RC"
	equal "$(ask 'map(select(.mrlen == 100)) | length' resource show mr)" 3
	equal "$(ask 'map(.pid) | unique | length' resource show pd)" 2
	equal "$(ask '.[].users' resource show cq)" '1 1'
}

an_srq_names_its_qps() {
	local port
	need rdma jq ibv_srq_pingpong
	start_daemon --nic mlx5
	port=$(free_port)
	start_server ibv_srq_pingpong -g 3 -q 3 -p "$port"
	await_server listening "$port"
	equal "$(ask '.[] | .type, ([.lqpn] | flatten[])' resource show srq)" \
		"BASIC $(ask 'map(.lqpn) | "\(min)-\(max)"' resource show qp)"
}

statistics_follow_traffic() {
	need rdma jq rping
	serve mlx5 rping -s -C 5
	run_client rping -c -C 5 -a localhost
	equal "$(ask '.[] | .rx_write_requests, .rx_read_requests, .np_cnp_sent' statistic show)" '5 5 0'
	contains "$(emulated rdma statistic qp mode)" 'mlx5_0/1 .*auto off'
}

has_faulted() {
	[[ $(emulated rdma statistic show mr) =~ page_faults\ [1-9] ]]
}

# The region is an implicit one, which has no page until a fault maps it.
an_on_demand_region_counts_its_faults() {
	local port
	need rdma ibv_rc_pingpong
	start_daemon --nic mlx5
	port=$(free_port)
	start_server ibv_rc_pingpong -g 3 -o -O -e -n 100000000 -p "$port"
	await_server listening "$port"
	emulated ibv_rc_pingpong -g 3 -e -n 100000000 -p "$port" localhost &
	await_server has_faulted
}

changes_are_refused() {
	need rdma
	start_daemon --nic mlx5
	output=$(emulated rdma dev set mlx5_0 name other 2>&1) && fail 'the NIC was renamed'
	contains "$output" 'not permitted'
}

check 'rdma link follows the port' links_follow_the_port
check 'rdma dev agrees with sysfs' devices_agree_with_sysfs
check 'rdma resource lists a connection on mlx5' resources_of_a_connection mlx5
check 'rdma resource lists a connection on hns' resources_of_a_connection hns
check 'rdma resource names the QPs of an SRQ' an_srq_names_its_qps
check 'rdma statistic follows traffic' statistics_follow_traffic
check 'rdma statistic has the page faults of a region' an_on_demand_region_counts_its_faults
check 'changes are refused' changes_are_refused
finish
