#!/bin/bash
# `rnicemu regress --kernel` on Debian's default kernel: a part of its cases, and its verdicts.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../support/tap.sh"

PATH=$PATH:/usr/sbin:/sbin

regress() {
	timeout 15m rnicemu regress --kernel trixie --timeout "$patience" "$@"
}

# before_iscsid COMMAND: the iSER cases then run it in their guest, as root.
before_iscsid() {
	need iscsid
	mkdir bin
	printf '#!/bin/sh\n%s\nexec %s "$@"\n' "$1" "$(command -v iscsid)" >bin/iscsid
	chmod +x bin/iscsid
	PATH=$PWD/bin:$PATH
}

lists_without_a_kernel() {
	exits 0 rnicemu regress --kernel ./absent --list
	for consumer in nvme srp iser nfs; do
		contains "$output" "^connectx5 $consumer/fault/reset$"
	done
	contains "$output" '^connectx5 sges/rc/post/read$'
	lacks "$output" ' slots/'
	exits 0 rnicemu regress --kernel ./absent --list --filter '*'
	contains "$output" '^connectx5 slots/rc/wr/write$'
	lacks "$output" ' pages='
	exits 0 rnicemu regress --nic mlx5 --list
	lacks "$output" nvme/
}

refuses_mistakes() {
	exits 2 rnicemu regress --modules .
	contains "$output" 'needs --kernel'
	exits 2 regress --device mlx5_0
	exits 2 regress --filter nvme/absent
	exits 125 rnicemu regress --kernel ./absent --filter open
	contains "$output" '^Bail out!'
	contains "$output" 'absent: there is no such file'
	exits 125 regress --modules . --filter open
	contains "$output" 'there is no .ko file'
}

cases_pass() {
	need iscsid
	exits 0 regress --junit out.xml --filter mix/rc/post/batched --filter sges/rc/post \
		--filter regions/short-first-run --filter '*/@(gaps|fault/qp-error)' \
		--filter nvme/@'(sizes|fault/reset|unload/consumer)' --filter '*/limits/page-list'
	contains "$output" '^# the kernel is 6\.'
	for consumer in nvme srp iser nfs; do
		contains "$output" "^ok [0-9]+ - connectx5 $consumer/limits/page-list$"
	done
	lacks "$output" SKIP
	contains "$(<out.xml)" 'name="nfs/fault/qp-error" time="[0-9.]*"></testcase>'
}

# The finding is of a bug in libmlx5 that no release has fixed.
reports_fail_their_case() {
	before_iscsid 'echo "<4>WARNING: CPU: 0 PID: 1 at made/up.c:7" >/dev/kmsg'
	exits 1 regress --jobs 1 --known /dev/null --filter MLX5_QP_SIGNATURE=1/cq/rc/post/short-send \
		--filter regions/hugetlb --filter iser/gaps --filter nfs/metadata
	contains "$output" '^not ok 1 - connectx5 MLX5_QP_SIGNATURE=1/'
	contains "$output" '^# failed: .*its signature is .*\[strict\]$'
	contains "$output" '^ok 2 - connectx5 regions/hugetlb$'
	contains "$output" '^not ok 3 - connectx5 iser/gaps$'
	contains "$output" '^# failed: kernel: WARNING: CPU: 0 PID: 1 at made/up.c:7$'
	contains "$output" '^# rerun: rnicemu regress --nic connectx5 --kernel trixie --known /dev/null --filter iser/gaps$'
	contains "$output" '^ok 4 - connectx5 nfs/metadata$'
}

a_panic_can_be_known() {
	before_iscsid 'echo c >/proc/sysrq-trigger'
	printf '%s\n' 'connectx5 iser/gaps on purpose' 'fails: Kernel panic' 'fails: the guest stopped' >known
	exits 0 regress --known known --filter iser/gaps
	contains "$output" '^not ok 1 - connectx5 iser/gaps # TODO on purpose$'
	contains "$output" '^# failed: .*kernel: Kernel panic - not syncing: sysrq'
}

a_stray_byte_is_seen() {
	before_iscsid 'printf x | dd of=/run/regress/export/image bs=1 seek=7000000 conv=notrunc'
	exits 1 regress --filter iser/mode/no-immediate
	contains "$output" '^# failed: the image, outside every write.* is 0x78, expected 0x00$'
}

check 'the cases are listed with no boot' lists_without_a_kernel
check 'mistakes in the options are refused, and a missing kernel is untestable' refuses_mistakes
check 'the verbs and the four consumers pass' cases_pass
check 'a finding and a warning each fail their own case' reports_fail_their_case
check 'a panic fails its case, and can be a known failure' a_panic_can_be_known
check 'a stray byte on the target fails the case' a_stray_byte_is_seen
finish
