#!/bin/bash
# Stock perftest on the other transports, and the example programs of libibverbs.
# shellcheck source=tests/e2e/perftest-lib.sh
. "$(dirname "$0")/perftest-lib.sh"

# ibv_devinfo loads only with the libibverbs of its own release.
[[ ${RNICEMU_TEST_LIB_DIR:-} ]] && PATH=$RNICEMU_TEST_LIB_DIR/../bin:$PATH

# with_xrc_files COMMAND...: the stock programs make these under fixed names, for their owner alone.
with_xrc_files() {
	local file files=(/tmp/xrc_domain{,_client,_server})

	for file in "${files[@]}"; do
		[[ ! -e $file || -O $file ]] || skip "$file is another user's"
	done
	"$@"
	rm -f "${files[@]}"
}

for topology in mlx5 mlx5/mlx5; do
	for test in {write,send}_{bw,lat}; do
		perftest "$topology" "$test" -c UC -s 4096
	done
	for test in {write,read,send}_bw; do
		perftest "$topology" "$test" --odp
	done
done
for topology in mlx5 hip09 mlx5+hip09; do
	for test in send_{bw,lat}; do
		perftest "$topology" "$test" -c UD
	done
	for test in {write,read,send,atomic}_bw send_lat; do
		check "ib_$test -c XRC on $topology" with_xrc_files measures "$topology" "$test" -c XRC
	done
done
for topology in mlx5 hip08 hip09 mlx5+hip08 hip08+mlx5; do
	perftest "$topology" send_bw --use-srq
done

# The server ends only when it has had every message.
loses_nothing() {
	between mlx5,socket_buffer=212992/mlx5,socket_buffer=212992 ib_send_bw -F -n 1000 "$@"
	no_complaints
}
check 'UD pauses before a small socket buffer fills' loses_nothing -c UD -s 1024
check 'UC pauses before a small socket buffer fills' loses_nothing -c UC -s 65536

# The IPv4 RoCE v2 entry of a model's GID table.
gid_index() {
	rnicemu run --nic "$1" ibv_devinfo -v | sed -n 's/.*GID\[ *\([0-9]*\)\]:.*::ffff:.*RoCE v2.*/\1/p'
}

# pingpong TOPOLOGY KIND OPTION...: both NICs are of one model, as the two ends share -g.
pingpong() {
	between "$1" "ibv_$2_pingpong" -g "$(gid_index "${1%%[+/]*}")" -n 40 "${@:3}"
	lacks "$server_output" 'invalid data'
	# This one's server may send before its client is ready, and relies on the retry.
	if [[ $2 == xsrq ]]; then
		contains "$client_output" '^success$'
	else
		contains "$client_output" '^40 iters in'
		no_complaints
	fi
}

for topology in mlx5 hip08 hip09 mlx5/mlx5 hip08+hip08; do
	check "ibv_rc_pingpong on $topology" pingpong "$topology" rc -c
	check "ibv_rc_pingpong -e -N on $topology" pingpong "$topology" rc -c -e -N
	check "ibv_srq_pingpong on $topology" pingpong "$topology" srq -c -e
done
for topology in mlx5 hip09 mlx5/mlx5 hip09+hip09; do
	check "ibv_ud_pingpong on $topology" pingpong "$topology" ud -c -s 1000
	check "ibv_xsrq_pingpong on $topology" with_xrc_files pingpong "$topology" xsrq -e
done
check 'ibv_uc_pingpong on mlx5' pingpong mlx5 uc -c
check 'ibv_uc_pingpong on mlx5/mlx5' pingpong mlx5/mlx5 uc -c -e
check 'ibv_rc_pingpong with timestamps' pingpong mlx5 rc -c -t
check 'ibv_rc_pingpong with on-demand paging' pingpong mlx5 rc -c -o

devices_come_in_order() {
	start_daemon
	exits 0 emulated ibv_devices
	equal "$(awk 'NR > 2 { printf "%s ", $1 }' <<<"$output")" 'mlx5_0 hns_0 '
}
check 'ibv_devices lists the default NICs in order' devices_come_in_order

# shows MODEL NAME=REGEX...
shows() {
	local pair
	start_daemon --nic "$1"
	exits 0 emulated ibv_devinfo -v
	for pair in "${@:2}"; do
		contains "$output" "^\s*${pair%%=*}:\s+${pair#*=}\$"
	done
}

# From published ibv_devinfo output of a ConnectX-5, the hns driver and HiSilicon's RoCE guides.
check 'ibv_devinfo shows a ConnectX-5' shows mlx5 vendor_id=0x02c9 vendor_part_id=4119 \
	fw_ver=16.27.1016 board_id=MT_0000000080 max_mr_size=0xffffffffffffffff \
	page_size_cap=0xfffffffffffff000 max_qp=262144 max_qp_wr=32768 max_sge=30 max_sge_rd=30 \
	max_cq=16777216 max_cqe=4194303 max_qp_rd_atom=16 max_srq_wr=32767 max_srq_sge=31 \
	'atomic_cap=ATOMIC_HCA .1.' 'state=PORT_ACTIVE .4.' 'active_mtu=1024 .3.' link_layer=Ethernet \
	max_msg_sz=0x40000000 gid_tbl_len=255 'GID\[  0\]=fe80:.*RoCE v1' \
	'GID\[  3\]=::ffff:127\..*RoCE v2'
check 'ibv_devinfo shows a HIP08' shows hip08 vendor_id=0x19e5 vendor_part_id=41506 hw_ver=0x100 \
	page_size_cap=0xffff000 max_qp_wr=32768 max_qp_rd_atom=128 link_layer=Ethernet \
	max_qp=1048576 max_cqe=8388608 max_mw=0 'GID\[  3\]=::ffff:127\..*RoCE v2'
check 'ibv_devinfo shows a HIP09' shows hip09 vendor_id=0x19e5 vendor_part_id=41512 hw_ver=0x130 \
	fw_ver=0.778.2068 'GID\[  0\]=fe80:.*RoCE v1' 'GID\[  3\]=::ffff:127\..*RoCE v2'
finish
