#!/bin/bash
# Prints how long a warm `rnicemu vm -- true` takes, and a guest's 64 KiB bandwidth on the emulated
# ConnectX over that on Soft-RoCE: with perftest, and with fio over NVMe/RDMA.
#
# usage: bench.sh [ROUNDS]
#
# Both devices are in one guest, and each talks to itself at MTU 1024. The runs are interleaved, and
# the figures are medians.
set -eu -o pipefail

soft_address=198.51.100.1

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

# report NAME: from the samples of both devices.
report() {
	echo "$(uname -r) $1 $(median <"$1.mlx5") $(median <"$1.rxe")" |
		awk '{ printf "%s: %s %.1f MiB/s, Soft-RoCE %.1f, ratio %.1f\n", $1, $2, $3, $4, $3 / $4 }'
}

add_soft_roce() {
	modprobe -a dummy rdma_rxe
	ip -batch - <<-EOF
		link add soft type dummy
		address add $soft_address/24 dev soft
		link set soft up
	EOF
	rdma link add rxe0 type rxe netdev soft
}

compare_perftest() {
	for test in ib_write_bw ib_read_bw; do
		for ((round = 0; round < rounds; round++)); do
			bandwidth $test -d rxe0 -x 1 -n 300 >>$test.rxe
			bandwidth $test -d mlx5_0 -x 3 -n 3000 >>$test.mlx5
		done
		report $test
	done
}

# add_disk N ADDRESS: exports a device that stores nothing, and connects to it as /dev/nvmeNn1.
add_disk() {
	local nqn=nqn.2014-08.org.example:bench$1 nvmet=/sys/kernel/config/nvmet
	local subsystem=$nvmet/subsystems/$nqn port=$nvmet/ports/$1

	mkdir -p "$subsystem/namespaces/1" "$port"
	echo 1 >"$subsystem/attr_allow_any_host"
	echo "/dev/nullb$1" >"$subsystem/namespaces/1/device_path"
	echo 1 >"$subsystem/namespaces/1/enable"
	echo ipv4 >"$port/addr_adrfam"
	echo rdma >"$port/addr_trtype"
	echo "$2" >"$port/addr_traddr"
	echo 4420 >"$port/addr_trsvcid"
	ln -s "$subsystem" "$port/subsystems/"
	echo "transport=rdma,traddr=$2,trsvcid=4420,nqn=$nqn,keep_alive_tmo=120" >/dev/nvme-fabrics
	timeout 60 sh -c "until [ -b /dev/nvme$1n1 ]; do sleep 0.1; done"
}

# disk_bandwidth DEVICE read|write: in MiB/s.
disk_bandwidth() {
	timeout 300 fio --name=bench --filename="$1" --rw="$2" --bs=64k --direct=1 --ioengine=libaio \
		--iodepth=16 --time_based --runtime=4 --output-format=terse |
		awk -F';' '{ print ($7 + $48) / 1024 }'
}

compare_fio() {
	modprobe null_blk nr_devices=2
	modprobe -a nvmet_rdma nvme_rdma
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
	add_disk 0 192.0.2.1
	add_disk 1 "$soft_address"
	for direction in read write; do
		for ((round = 0; round < rounds; round++)); do
			disk_bandwidth /dev/nvme1n1 $direction >>fio_$direction.rxe
			disk_bandwidth /dev/nvme0n1 $direction >>fio_$direction.mlx5
		done
		report fio_$direction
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
	cd /run
	add_soft_roce
	compare_perftest
	compare_fio
	exit
fi
for kernel in ${VM_KERNELS:-trixie}; do
	# This comes first, so that the cache is warm for the rest.
	timeout 1800 rnicemu vm --kernel "$kernel" -- bash "$0" "$rounds" </dev/null
	seconds=$(time_boots "$kernel" | median)
	echo "$kernel: rnicemu vm -- true takes $seconds s"
done
