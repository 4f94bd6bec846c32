#!/bin/bash
# advertised_LIMIT=N, as stock ibv_devinfo sees it.
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../../support/cli.sh"

every_limit_can_be_advertised() {
	local limit spec=$1 value=2 limits=(max_{qp,qp_wr,sge,sge_rd,cq,cqe,mr,mw,pd,ah,srq,srq_wr,srq_sge}
		max_{qp_rd_atom,qp_init_rd_atom,mcast_grp,mcast_qp_attach})
	for limit in "${limits[@]}"; do
		spec+=,advertised_$limit=$((++value))
	done
	output=$(rnicemu run --nic "$spec,advertised_max_msg_sz=1M,advertised_max_mr_size=2M" ibv_devinfo -v)
	value=2
	for limit in "${limits[@]}"; do
		contains "$output" "\s$limit:\s+$((++value))\$"
	done
	contains "$output" 'max_msg_sz:\s+0x100000$'
	contains "$output" 'max_mr_size:\s+0x200000$'
	equal "$(rnicemu models --json --nic "$spec")" "$(rnicemu models --json --nic "$1")"
}
check 'mlx5 reports each, and enforces what it did' every_limit_can_be_advertised mlx5
check 'so does hns' every_limit_can_be_advertised hip09

is_refused() {
	! output=$(rnicemu models --nic "$1" 2>&1) || fail "$1 was accepted"
	contains "$output" "$2"
}
check 'a bad value names its key' is_refused mlx5,advertised_max_qp=many "advertised_max_qp is 'many'"
check 'a key that is no such limit gets the list' is_refused mlx5,advertised_mtu=256 'one of max_qp .* page_list'
check "a guest's driver has its own max_sge_rd" is_refused mlx5,pci=nic,advertised_max_sge_rd=32 \
	"a guest's own driver decides"
finish
