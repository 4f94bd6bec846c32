#!/bin/bash
# `rnicemu regress` and rdma-core's pyverbs suite, over the kernel's own driver. Without TEST_FULL it
# is a part of each, since a guest may have no KVM.
# shellcheck source=tests/support/guests.sh
. "$(dirname "$0")/../support/guests.sh"

here=$(realpath "$(dirname "$0")")

regress_passes() {
	local filter filters=()
	for filter; do
		filters+=(--filter "$filter")
	done
	patience=3600 guest 1 rnicemu regress --device mlx5_0 --timeout 30 "${filters[@]}" >out ||
		fail "$(grep -v '^ok\|^# observed' out)"
	echo "# $kernel: $(tail -n 1 out | cut -c 3-)" >&3
}

run_pyverbs() {
	mkdir -p pyverbs && cp -r /usr/share/doc/rdma-core/tests pyverbs
	find pyverbs -name '*.gz' -exec gunzip -f {} +
	echo 16 >/proc/sys/vm/nr_hugepages
	PYVERBS_FILTER=$2 /usr/bin/python3 -B "$1" "$PWD/pyverbs/tests" mlx5_0 "$gid_v2"
	echo 0 >/proc/sys/vm/nr_hugepages
}

# This test asks for on-demand paging, which is not advertised, and skips only on EOPNOTSUPP. The
# ib_check_mr_access() of Linux 6.1 gives EINVAL.
odp_on_linux_6_1='test_odp_dc_traffic.*Failed to register a MR.*Errno: 22'

# pyverbs_passes FILTER PASSES
pyverbs_passes() {
	local log=$build/pyverbs-guest-$kernel.log outcome counts=''
	[[ -d /usr/share/doc/rdma-core/tests ]] || skip 'python3-pyverbs is not installed'
	patience=3600 guest 1 run_pyverbs "$here/../e2e/run_pyverbs.py" "$1" >"$log"
	for outcome in pass skip fail; do
		counts+=" $(grep -c "^$outcome"$'\t' "$log" || true) $outcome"
	done
	echo "# $kernel: pyverbs:$counts" >&3
	equal "$(grep $'^fail\t' "$log" | grep -Ev "$odp_on_linux_6_1")" ''
	(($(grep -c $'^pass\t' "$log") >= $2)) || fail "fewer than $2 tests pass"
}

exec 3>&1
[[ ${TEST_FULL:-} ]] || kernels=("${kernels[-1]}")
for kernel in "${kernels[@]}"; do
	boot "$kernel"
	if [[ ${TEST_FULL:-} ]]; then
		# The case that is left out makes Linux warn, which `regress --kernel` knows of.
		guest_check 'every other case of regress than arguments/mr' regress_passes '!(arguments*)' 'arguments/!(mr)'
		guest_check 'all of pyverbs' pyverbs_passes '' 165
	else
		guest_check 'a part of regress' regress_passes 'mix/*/post/batched' lengths/rc/post \
			windows/rc/post flush events srq/mix
		guest_check 'a part of pyverbs' pyverbs_passes \
			'test_flow|smac_matcher|rss_traffic|raw_traffic|rereg_addr|rereg_pd|test_mw_type2$|xrc_send$' 15
	fi
	shut_down 0
done
finish
