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

# suite_passes MODEL GID_INDEX PASSES: no test fails but the known ones, and enough of those that
# belong to no vendor pass.
suite_passes() {
	local results general known

	[[ -f $suite/run_tests.py ]] || fail "$suite is missing: install python3-pyverbs"
	cp -r "$suite" tests
	find tests -name '*.gz' -exec gunzip {} +
	start_daemon --nic "$1,name=nic"
	results=$(emulated /usr/bin/python3 -B "$here/run_pyverbs.py" "$PWD/tests" nic "$2")
	printf '%s\n' "$results" >"${top_builddir:?}/pyverbs-$1.log"
	general=$(grep -Ev "$vendor_modules" <<<"$results")
	echo "# $1: $(count pass "$general") pass, $(count skip "$general") skip," \
		"$(count fail "$general") fail, of the tests that belong to no vendor" >&3
	known=$(awk -v model="$1" '$1 == model { print $2 }' "$here/pyverbs-known.txt" | sort)
	equal "$(awk '$1 == "fail" { print $2 }' <<<"$results" | sort)" "$known"
	(($(count pass "$general") >= $3)) || fail "fewer than $3 tests pass"
}

exec 3>&1
check 'the suite passes on mlx5' suite_passes mlx5 3 126
check 'the suite passes on hip09' suite_passes hip09 3 80
finish
