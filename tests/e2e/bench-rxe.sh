#!/bin/bash
# Prints rnicemu's 64 KiB bandwidth over Soft-RoCE's, with both in the same guest.
#
# usage: bench-rxe.sh [ROUNDS]
#
# Each has one NIC that talks to itself at MTU 1024. The runs are interleaved, and the figures are
# medians. The guest's CPU is emulated, so only the ratios mean anything.
here=$(dirname "$0")
[[ ${1:-} == --inside ]] || exec "$here/rxe-guest" --timeout 1800 -- bash "$0" --inside "${1:-3}"
rounds=$2

# shellcheck source=tests/support/hosts.sh
. "$here/../support/hosts.sh"

# bandwidth HOST PROGRAM OPTION...: in MiB/s.
bandwidth() {
	local host=$1 command=("${@:2}" -F -s 65536 -m 1024 -n 300)
	between "$host" "$host" tcp "${command[@]}" -- "${command[@]}" localhost
	awk '$1 == 65536 { print $4 }' <<<"$client_output"
}

median() {
	sort -g "$1" | sed -n "$(((rounds + 1) / 2))p"
}

measure() (
	set -e
	scratch=$tap_root
	cd "$scratch"
	trap tap_end_check EXIT
	ip netns attach rxe $$
	start_host peer --nic mlx5 --nic hns
	echo "Linux $(uname -r), $(nproc) CPUs, 64 KiB messages, MiB/s, median of $rounds"
	printf '%-12s %-7s %9s %9s %6s\n' test nic rnicemu Soft-RoCE ratio
	for test in ib_write_bw ib_read_bw; do
		for ((round = 0; round < rounds; round++)); do
			bandwidth rxe $test -x 1 >>$test.rxe
			bandwidth peer $test -d mlx5_0 >>$test.mlx5_0
			bandwidth peer $test -d hns_0 >>$test.hns_0
		done
		for nic in mlx5_0 hns_0; do
			echo "$test $nic $(median $test.$nic) $(median $test.rxe)" |
				awk '{ printf "%-12s %-7s %9.1f %9.1f %6.2f\n", $1, $2, $3, $4, $3 / $4 }'
		done
	done
)

measure
