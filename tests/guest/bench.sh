#!/bin/bash
# Prints how long a warm `rnicemu vm -- true` takes, and a guest's 64 KiB bandwidth on the emulated
# ConnectX over that on Soft-RoCE.
#
# usage: bench.sh [ROUNDS]
#
# Both devices are in one guest, and each talks to itself at MTU 1024. The runs are interleaved, and
# the figures are medians.
set -eu -o pipefail

median() {
	sort -g | sed -n "$(((rounds + 1) / 2))p"
}

# bandwidth PROGRAM OPTION...: in MiB/s.
bandwidth() {
	local command=(timeout 300 "$@" -F -s 65536 -m 1024)
	"${command[@]}" >/dev/null &
	until [[ $(ss -Hltn) ]]; do
		kill -0 $!
	done
	"${command[@]}" 127.0.0.1 | awk '$1 == 65536 { print $4 }'
	wait $!
}

compare_bandwidth() {
	modprobe -a dummy rdma_rxe
	ip -batch - <<<$'link add soft type dummy\naddress add 198.51.100.1/24 dev soft\nlink set soft up'
	rdma link add rxe0 type rxe netdev soft
	cd /run
	for test in ib_write_bw ib_read_bw; do
		for ((round = 0; round < rounds; round++)); do
			bandwidth $test -d rxe0 -x 1 -n 300 >>$test.rxe
			bandwidth $test -d mlx5_0 -x 3 -n 3000 >>$test.mlx5
		done
		echo "$(uname -r) $test $(median <$test.mlx5) $(median <$test.rxe)" |
			awk '{ printf "%s: %s %.1f MiB/s, Soft-RoCE %.1f, ratio %.1f\n", $1, $2, $3, $4, $3 / $4 }'
	done
}

time_boots() {
	local TIMEFORMAT=%1R
	for ((round = 0; round < rounds; round++)); do
		{ time timeout 600 rnicemu vm --kernel "$1" -- true 2>&3 </dev/null; } 3>&2 2>&1
	done
}

rounds=${1:-3}
if [[ ${RNICEMU_GUEST:-} ]]; then
	compare_bandwidth
	exit
fi
for kernel in ${VM_KERNELS:-trixie}; do
	# This comes first, so that the cache is warm for the rest.
	timeout 1800 rnicemu vm --kernel "$kernel" -- bash "$0" "$rounds" </dev/null
	seconds=$(time_boots "$kernel" | median)
	echo "$kernel: rnicemu vm -- true takes $seconds s"
done
