# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# What the drivers make of the device.

drivers_are_quiet() {
	local lines
	lines=$(guest "$1" dmesg --level=emerg,alert,crit,err,warn)
	lacks "$lines" 'mlx5|infiniband|ib_|rdma|eth[0-9]'
}

probe_is_clean() {
	contains "$(guest 1 dmesg)" 'mlx5_core .*firmware version: 16\.27\.1016'
	drivers_are_quiet 1
	drivers_are_quiet 2
	equal "$(<"$session/errors")" ''
}
guest_check 'probe: no warning from the drivers, and no line from the device' probe_is_clean

clock_is_right() {
	local start=$SECONDS before after
	before=$(guest 1 date +%s)
	after=$(guest 1 bash -c 'sleep 1; date +%s')
	((after > before && after - before <= SECONDS - start + 2)) ||
		fail "the guest counted $((after - before)) s in $((SECONDS - start)) s"
}
guest_check "probe: the guest's clock runs at the host's rate" clock_is_right

# From published ibv_devinfo output of a ConnectX-5.
looks_like_a_connectx5() {
	local pair
	output=$(guest 1 ibv_devinfo -v)
	for pair in vendor_id=0x02c9 vendor_part_id=4119 fw_ver=16.27.1016 board_id=MT_0000000080 \
		max_mr_size=0xffffffffffffffff page_size_cap=0xfffffffffffff000 max_sge=30 max_sge_rd=30 \
		max_cq=16777216 max_cqe=4194303 max_qp_rd_atom=16 max_srq_wr=32767 max_srq_sge=31 \
		'atomic_cap=ATOMIC_HCA .1.' 'state=PORT_ACTIVE .4.' 'active_mtu=1024 .3.' \
		link_layer=Ethernet max_msg_sz=0x40000000 'GID\[  0\]=fe80:.*RoCE v1' \
		'GID\[  2\]=.*:ffff:c000:0201, RoCE v1' 'GID\[  3\]=::ffff:192.0.2.1, RoCE v2'; do
		contains "$output" "^\s*${pair%%=*}:\s+${pair#*=}\$"
	done
}
guest_check 'probe: ibv_devinfo shows a ConnectX-5' looks_like_a_connectx5
