#!/bin/bash
# `rnicemu regress` as a command: its verdicts, its reports and its refusals.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../support/tap.sh"

unset RNICEMU_SOCKET
# One CQ is too few for any case but `open`.
starved=mlx5,max_cq=1
sound=mix/rc/post/batched

regress() {
	rnicemu regress --timeout "$patience" "$@"
}

system_lib_dir() {
	dirname "$(ldd "$(command -v ibv_devices)" | awk '/libibverbs/ { print $3 }')"
}

every_model_passes() {
	local model
	exits 0 regress --filter "$sound"
	for model in connectx4 connectx5 connectx6 hip08 hip09; do
		contains "$output" "^ok [1-5] - $model $sound\$"
		contains "$output" "^# $model uses /.*/libibverbs\.so"
	done
	contains "$output" '^# hip09 uses /.*/libhns'
	contains "$output" '^1\.\.5$'
}
check 'it runs on every model and names the libraries' every_model_passes

missing_feature_skips() {
	exits 0 regress --nic hip08 --filter mix/ud/post/batched
	contains "$output" '^ok 1 - hip08 mix/ud/post/batched # SKIP a QP of this type'
}
check 'what a model lacks is skipped' missing_feature_skips

failure_can_be_rerun() {
	local rerun
	exits 1 regress --nic "$starved" --filter open --filter "$sound"
	contains "$output" '^ok 1 - .* open$'
	contains "$output" "^not ok 2 - $starved $sound\$"
	contains "$output" '^# failed: .*ibv_create_cq|^# failed: creating a CQ'
	contains "$output" '^# rnicemu: .*max_cq'
	rerun=$(sed -n 's/^# rerun: //p' <<<"$output")
	exits 1 sh -c "$rerun"
	contains "$output" "^not ok 1 - $starved $sound\$"
	contains "$output" '^1\.\.1$'
}
check 'a failure exits 1, with its cause and a line that reruns it' failure_can_be_rerun

# The provider's refusals come first, and each has a line. See rdma-core-65.known for the bug.
finding_is_the_reason() {
	output=$(regress --nic mlx5 --filter refusal/xrc/post/inline) && skip 'this libmlx5 is sound'
	contains "$output" '^# failed: .* has no doorbell, after: .*the doorbell rang.* \[strict\]$'
}
check 'work with no doorbell ends its case at once, and the finding is the reason' finding_is_the_reason

stops_early() {
	exits 1 regress --nic "$starved" --filter mix --stop
	equal "$(grep -c '^not ok' <<<"$output")" 1
	contains "$output" '^1\.\.1$'
}
check '--stop ends at the first failure' stops_early

lost_work_fails() {
	start_daemon --nic mlx5 --fault drop=100%
	exits 1 rnicemu regress --device mlx5_0 --timeout 2 --filter "$sound"
	contains "$output" '^# failed: WR [0-9]+ .*no send completion within 2 s'
}
check 'work that never completes fails, on a device by name' lost_work_fails

crash_is_one_failure() {
	local runner victim status=0
	start_daemon --nic mlx5 --fault drop=100%
	rnicemu regress --device mlx5_0 --timeout "$patience" --filter "$sound" \
		--filter open >out &
	runner=$!
	wait_until grep -q '^ok 1' out
	wait_until daemon_has_qps
	victim=$(pgrep -P "$(pgrep -P "$runner")")
	kill -ILL "$victim"
	wait "$runner" || status=$?
	equal "$status" 1
	contains "$(<out)" '^# failed: crashed: Illegal instruction'
	contains "$(<out)" '^# 1 passed, 1 failed'
}
daemon_has_qps() {
	[[ $(rnicemu show qps) == *RTS* ]]
}
check 'a crash is one failure' crash_is_one_failure

known_failures_are_excused() {
	printf '\xef\xbb\xbf# saved on Windows\r\n\r\n  connectx5\tmix/rc  too few CQs\r\n* open fixed' >known
	exits 0 regress --nic "$starved" --filter open --filter "$sound" --known known
	contains "$output" "^not ok 2 - .* # TODO too few CQs\$"
	contains "$output" '^# no longer failing: \* open \(line 4 '
	echo 'hip08 mix/rc another model' >known
	exits 1 regress --nic "$starved" --filter "$sound" --known known
	echo "$sound" >known
	exits 2 regress --known known
	contains "$output" 'known:1: expected a model'
}
check 'known failures are excused, and only those' known_failures_are_excused

junit_is_well_formed() {
	local like=$'a <b> & "c" \'d\' #\xff.txt'
	need python3
	rnicemu run --nic mlx5 ibv_devinfo -v >"$like"
	exits 1 regress --nic "$starved" --nic hip08 --nic "mlx5,like=$like,max_cq=1" --junit out.xml \
		--filter "$sound" --filter mix/ud/post/batched
	exits 1 sh -c "$(grep -a '^# rerun: ' <<<"$output" | tail -n 1 | cut -b 10-)"
	exits 0 python3 -c '
import xml.etree.ElementTree as tree
for suite in tree.parse("out.xml").getroot():
    print(suite.get("name"), suite.get("tests"), suite.get("failures"), suite.get("skipped"),
          *(child.tag for case in suite for child in case))'
	contains "$output" "^$starved 2 2 0 failure failure\$"
	contains "$output" '^hip08 2 0 1 skipped$'
	contains "$output" "like=a <b> & \"c\" 'd' #"
}
check 'JUnit output is XML whatever the names' junit_is_well_formed

junit_holds_only_what_xml_allows() {
	local like=$'a\xef\xbf\xbf\xef\xbf\xbe\x01\x1b\t\xef\xbf\xbd\xf0\x9f\x98\x80\xc2\x85z'
	need python3
	rnicemu run --nic mlx5 ibv_devinfo -v >"$like"
	exits 1 regress --nic "mlx5,like=$like,max_cq=1" --junit out.xml --filter "$sound"
	exits 0 python3 -c '
import xml.etree.ElementTree as tree
print(ascii(tree.parse("out.xml").getroot()[0].get("name")))'
	contains "$output" 'like=a\?{4}.{1,2}\\ufffd\\U0001f600\\x85z'
}
check 'JUnit output has no character that XML forbids' junit_holds_only_what_xml_allows

progress_needs_a_terminal() {
	need script
	exits 0 script -qec "rnicemu regress --nic mlx5 --filter open --filter $sound >/dev/null" /dev/null
	contains "$output" '1 of 2 cases, 0 failed'
	equal "$(regress --nic mlx5 --filter open 2>&1 >/dev/null)" ''
}
check 'progress is shown on a terminal alone' progress_needs_a_terminal

runs_compare() {
	regress --nic mlx5 --filter open --filter "$sound" >model.tap
	regress --nic "$starved,max_sge_rd=4" --filter open --filter "$sound" >other.tap || :
	start_daemon --nic mlx5,name=real
	regress --device real --filter open --filter "$sound" | sed 's/$/\r/' >device.tap
	exits 0 rnicemu regress --compare model.tap device.tap
	equal "$output" '0 of 2 cases differ'
	exits 1 rnicemu regress --compare model.tap other.tap
	contains "$output" '^  < .*max_sge_rd 30'
	contains "$output" '^  > .*max_sge_rd 4'
	contains "$output" '^  > failed$'
	exits 2 rnicemu regress --compare model.tap /dev/null
}
check 'two runs are compared by verdict and by observation' runs_compare

lib_dir_is_really_used() {
	local system
	system=$(system_lib_dir)
	mkdir lib
	exits 125 regress --lib-dir lib
	contains "$output" 'libibverbs\.so\.1'
	echo junk >lib/libibverbs.so.1
	exits 125 regress --lib-dir lib
	cp "$system/libibverbs.so.1" lib
	exits 125 regress --lib-dir lib --filter open
	contains "$output" 'no provider for any model'
	cp "$system"/libibverbs/libhns-rdmav*.so lib
	exits 0 regress --lib-dir lib --filter open
	contains "$output" "^# hip08 uses $scratch/lib/libhns"
	contains "$output" '^# connectx5 is left out'
	exits 125 regress --lib-dir lib --nic mlx5
}
check '--lib-dir is used or refused, never passed over' lib_dir_is_really_used

refuses() {
	exits "$1" rnicemu regress "${@:3}"
	contains "$output" "$2"
}
check 'an unknown model is refused' refuses 2 mlx9 --nic mlx9
check 'a filter that matches nothing is refused' refuses 2 nonesuch --nic mlx5 --filter nonesuch
check 'zero jobs are refused' refuses 2 --jobs --jobs 0
check 'a JUnit file that cannot be made is refused' refuses 2 none/x --nic mlx5 --junit none/x

absent_device() {
	start_daemon --nic mlx5
	refuses 125 nonesuch --device nonesuch
}
check 'an absent device cannot be tested' absent_device
finish
