#!/bin/bash
# Stock perftest over RC, within a NIC, between NICs and between daemons.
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
finish
