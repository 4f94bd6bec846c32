#!/bin/bash
# `rnicemu regress` on a provider that was built with coverage or a sanitizer.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../support/tap.sh"

here=$(realpath "$(dirname "$0")")
unset RNICEMU_SOCKET

# build_provider FLAG...
build_provider() {
	local system provider
	need gcc
	ldd "$(command -v rnicemu)" >linked
	! grep -q 'lib[at]san' linked || skip 'rnicemu has a sanitizer of its own'
	system=$(dirname "$(ldd "$(command -v ibv_devices)" | awk '/libibverbs/ { print $3 }')")
	provider=$(echo "$system"/libibverbs/libhns-rdmav*.so)
	mkdir 'my lib'
	cp "$system/libibverbs.so.1" 'my lib'
	gcc -g -shared -fPIC "$@" "$here/faulty.c" -o "my lib/${provider##*/}" \
		-Wl,--no-as-needed "$provider" -Wl,-rpath,"${provider%/*}" || skip "gcc lacks $*"
}

regress() {
	rnicemu regress --timeout "$patience" --lib-dir 'my lib' --filter mix/rc/post/batched "$@"
}

counts_are_written() {
	build_provider --coverage
	# Each run lists the cases first, which counts too.
	exits 0 regress --nic hip09 --list
	exits 0 gcov -t 'my lib'/*.gcda
	contains "$output" '^ +1: +[0-9]+:	free\(block\)'
	exits 0 regress --nic hip09
	exits 1 regress --nic hip09,max_cq=1
	exits 0 gcov -t 'my lib'/*.gcda
	contains "$output" '^ +5: +[0-9]+:	free\(block\)'
}
check 'a coverage build writes its counts, whether a case passes or fails' counts_are_written

# report_counts SANITIZER FAULT REASON
report_counts() {
	build_provider -fsanitize="$1"
	exits 0 regress --nic hip09
	echo '* * a line with no "fails:" excuses no report and no crash' >known
	FAULT=$2 exits 1 regress --nic hip09 --known known
	contains "$output" "^# failed: .*$3"
}
check "ASan's report is a failure" report_counts address freed 'heap-use-after-free .*faulty\.c'
check "UBSan's report is a failure" report_counts undefined overflow 'faulty\.c.*integer overflow'
check 'so is a crash' report_counts undefined abort 'crashed: Abort'
finish
