#!/bin/bash
# Stock perftest, within a NIC, between NICs and between daemons.
# shellcheck source=tests/e2e/perftest-lib.sh
. "$(dirname "$0")/perftest-lib.sh"

topologies=(mlx5 hip08 mlx5+hip09 hip08+mlx5 mlx5/mlx5 hip09/hip08)
[[ ${TEST_FULL:-} ]] && topologies+=(hip09 mlx5+mlx5 hip08+hip08 mlx5/hip08 hip09/mlx5)
turn=0

# somewhere COUNT TEST OPTION...: on the next COUNT topologies, or with TEST_FULL set on all.
# perftest spends 0.2 s on measuring the clock for each row that it prints.
somewhere() {
	local count=$1
	shift
	[[ ${TEST_FULL:-} ]] && count=${#topologies[@]}
	while ((count--)); do
		perftest "${topologies[turn++ % ${#topologies[@]}]}" "$@"
	done
}

for test in {write,read,send,atomic}_{bw,lat}; do
	somewhere ${#topologies[@]} "$test"
done
for test in {write,read,send,atomic}_bw; do
	somewhere 2 "$test" -b
	somewhere 2 "$test" -q 8
done
for test in {read,send,atomic}_{bw,lat}; do
	somewhere 2 "$test" -e
done
for test in write_bw send_lat read_bw write_lat send_bw read_lat; do
	somewhere 1 "$test" -a
done
for topology in connectx7 mlx5+connectx6 mlx5/mlx5; do
	perftest "$topology" write_bw -c DC
done
for test in {read,send,atomic}_bw {write,send}_lat; do
	perftest connectx7 "$test" -c DC
done

in_device_memory() {
	[[ $(ib_write_bw --help) == *--use_dm* ]] || skip 'this perftest has no --use_dm'
	measures connectx7 write_bw --use_dm
}
check 'ib_write_bw --use_dm on connectx7' in_device_memory

# The server counts frames for two seconds, and the client sends until it is stopped.
raw_ethernet_is_measured() {
	local options=(-F -D 2 -f 0 -s 1000) mac
	need raw_ethernet_bw jq
	unshare -Ur true 2>/dev/null || skip 'this user cannot make a user namespace'
	start_daemon --nic mlx5,net=192.0.2.1/24 --nic mlx5,net=192.0.2.2/24
	mac=02:00:00:00:00:02
	emulated unshare -Ur raw_ethernet_bw -d mlx5_0 --client -E "$mac" -B 02:00:00:00:00:01 \
		"${options[@]}" -D "$patience" >client.out 2>&1 &
	exits 0 emulated unshare -Ur raw_ethernet_bw -d mlx5_1 --server -B "$mac" -E 02:00:00:00:00:01 "${options[@]}"
	contains "$output" '^ *1000\s+[1-9][0-9]*\s'
	lacks "$(grep -v memlock <<<"$output$(<client.out)")" '^rnicemu:'
}
check 'raw_ethernet_bw between two NICs on the switch' raw_ethernet_is_measured
finish
