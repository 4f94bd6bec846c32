#!/bin/bash
# The whole regression suite finds the known bugs of this rdma-core release, and nothing else.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../support/tap.sh"

unset RNICEMU_SOCKET

finds_the_known_bugs() {
	rnicemu regress ${RNICEMU_TEST_LIB_DIR:+--lib-dir "$RNICEMU_TEST_LIB_DIR"} --timeout 20 \
		--nic "$1" >out || fail "$(sed -n '/^1\.\./,$p' out)"
	lacks "$(grep '^# ' out)" '^# no longer failing'
}

for model in connectx4 connectx7 hip08 hip09; do
	check "regress finds the known bugs on $model, and no others" finds_the_known_bugs "$model"
done
finish
