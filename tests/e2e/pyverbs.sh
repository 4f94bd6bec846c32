#!/bin/bash
# rdma-core's pyverbs suite, as Debian installs it.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

here=$(realpath "$(dirname "$0")")
suite=/usr/share/doc/rdma-core/tests
vendor_modules=$'\ttest_(mlx5|efa|cuda)'
patience=600

count() {
	grep -c "^$1" <<<"$2" || true
}

# suite_passes MODEL PASSES MLX5_PASSES [PREFIX...]: no test fails but the known ones, and enough of
# those that belong to no vendor pass, and of those for mlx5. PREFIX runs the suite.
suite_passes() {
	local results general mlx5 known

	[[ -f $suite/run_tests.py ]] || fail "$suite is missing: install python3-pyverbs"
	cp -r "$suite" tests
	find tests -name '*.gz' -exec gunzip {} +
	start_daemon --nic "$1,name=nic"
	results=$(emulated "${@:4}" /usr/bin/python3 -B "$here/run_pyverbs.py" "$PWD/tests" nic 3)
	# One test leaves this file, and would then fail for any other user.
	[[ ! -O /tmp/dump.txt ]] || rm /tmp/dump.txt
	printf '%s\n' "$results" >"${top_builddir:?}/pyverbs-$1.log"
	general=$(grep -Ev "$vendor_modules" <<<"$results")
	echo "# $1: $(count pass "$general") pass, $(count skip "$general") skip," \
		"$(count fail "$general") fail, of the tests that belong to no vendor" >&3
	mlx5=$(grep $'\ttest_mlx5' <<<"$results")
	echo "# $1: $(count pass "$mlx5") pass, $(count skip "$mlx5") skip, of those for mlx5" >&3
	known=$(awk -v model="$1" '$1 == model { print $2 }' "$here/pyverbs-known.txt" | sort)
	equal "$(awk '$1 == "fail" { print $2 }' <<<"$results" | sort)" "$known"
	(($(count pass "$general") >= $2)) || fail "fewer than $2 general tests pass"
	(($(count pass "$mlx5") >= $3)) || fail "fewer than $3 tests for mlx5 pass"
}

# Raw packet QPs need CAP_NET_RAW, and their tests build packets with scapy.
suite_passes_with_raw_packets() {
	unshare -Ur true 2>/dev/null || skip 'this user cannot make a user namespace'
	/usr/bin/python3 -c 'import scapy' || fail 'scapy is missing: install python3-scapy'
	suite_passes "$@" unshare -Ur
}

exec 3>&1
check 'the suite passes on connectx7, with CAP_NET_RAW' suite_passes_with_raw_packets connectx7 150 45
check 'the suite passes on mlx5' suite_passes mlx5 141 28
check 'the suite passes on hip09' suite_passes hip09 89 0
finish
