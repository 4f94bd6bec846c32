# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# `rnicemu regress` and rdma-core's pyverbs suite, over the kernel's own driver.

regress_passes() {
	local release known filter filters=()
	release=$(guest 1 rnicemu regress --device mlx5_0 --filter open |
		sed -n 's/.*libibverbs\.so\.1\.[0-9]*\.\([0-9]*\).*/\1/p')
	known=$(sed -n 's/^connectx\*/mlx5_0/p' "$here/../tools/regress/rdma-core-$release.known")
	for filter; do
		filters+=(--filter "$filter")
	done
	patience=3600 guest 1 regress_with "$known" "${filters[@]}" >out ||
		fail "$(grep -v '^ok\|^# observed' out)"
	echo "# $kernel: $(tail -n 1 out | cut -c 3-)" >&3
}

regress_with() {
	rnicemu regress --device mlx5_0 --timeout 30 --known <(echo "$1") "${@:2}"
}

run_pyverbs() {
	mkdir -p pyverbs && cp -r /usr/share/doc/rdma-core/tests pyverbs
	find pyverbs -name '*.gz' -exec gunzip -f {} +
	echo 16 >/proc/sys/vm/nr_hugepages
	/usr/bin/python3 -B "$1" "$PWD/pyverbs/tests" mlx5_0 "$gid_v2"
	echo 0 >/proc/sys/vm/nr_hugepages
}

pyverbs_passes() {
	local log=$build/pyverbs-guest-$kernel.log outcome counts=''
	[[ -d /usr/share/doc/rdma-core/tests ]] || skip 'python3-pyverbs is not installed'
	patience=3600 guest 1 run_pyverbs "$here/../e2e/run_pyverbs.py" >"$log"
	for outcome in pass skip fail; do
		counts+=" $(grep -c "^$outcome"$'\t' "$log" || true) $outcome"
	done
	echo "# $kernel: pyverbs:$counts" >&3
	equal "$(grep $'^fail\t' "$log")" ''
	(($(grep -c $'^pass\t' "$log") >= 100)) || fail 'fewer than 100 tests pass'
}

if [[ ${TEST_FULL:-} ]]; then
	guest_check 'suites: every case of regress' regress_passes 3>&1
else
	guest_check 'suites: a part of regress' regress_passes 'mix/*/post/batched' lengths/rc/post \
		windows/rc/post flush events srq/mix 3>&1
fi
guest_check 'suites: pyverbs' pyverbs_passes 3>&1
