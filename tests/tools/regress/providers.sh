#!/bin/bash
# The whole regression suite finds the known bugs of this rdma-core release, and nothing else.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../support/tap.sh"

here=$(realpath "$(dirname "$0")")
unset RNICEMU_SOCKET

regress() {
	rnicemu regress ${RNICEMU_TEST_LIB_DIR:+--lib-dir "$RNICEMU_TEST_LIB_DIR"} --timeout 20 "$@"
}

finds_the_known_bugs() {
	local release known
	release=$(regress --nic "$1" --filter open | sed -n 's/.*libibverbs\.so\.1\.[0-9]*\.\([0-9]*\).*/\1/p')
	known=$here/rdma-core-$release.known
	[[ -f $known ]] ||
		fail "the bugs of rdma-core '$release' are not listed: run rnicemu regress, and write $known"
	regress --nic "$1" --known "$known" >out || fail "$(grep -v '^ok\|^# observed' out)"
	lacks "$(grep '^# ' out)" '^# no longer failing'
}

for model in connectx4 connectx5 connectx6 hip08 hip09; do
	check "regress finds the known bugs on $model, and no others" finds_the_known_bugs "$model"
done
finish
