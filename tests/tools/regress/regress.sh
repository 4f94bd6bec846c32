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
	for model in connectx4 connectx5 connectx6 connectx6dx connectx7 hip08 hip09; do
		contains "$output" "^ok [1-7] - $model $sound\$"
		contains "$output" "^# $model uses /.*/libibverbs\.so"
	done
	contains "$output" '^# hip09 uses /.*/libhns'
	contains "$output" '^1\.\.7$'
}
check 'it runs on every model and names the libraries' every_model_passes

failure_can_be_rerun() {
	local rerun
	exits 1 regress --nic "$starved" --filter open --filter "$sound"
	contains "$output" '^ok 1 - .* open$'
	contains "$output" "^not ok 2 - $starved $sound\$"
	contains "$output" '^# failed: .*ibv_create_cq|^# failed: creating a CQ'
	contains "$output" '^# rnicemu: .*max_cq'
	contains "$(tail -n 2 <<<"$output")" "^# FAILED $starved $sound: .*(CQ|cq)"
	rerun=$(sed -n '$s/^# rerun: //p' <<<"$output")
	exits 1 sh -c "$rerun"
	contains "$output" "^not ok 1 - $starved $sound\$"
	contains "$output" '^1\.\.1$'
}
check 'a failure exits 1, and the output ends with its cause and a line that reruns it' failure_can_be_rerun

# The provider's refusals come first, and each has a line. See upstream-bugs.known for the bug.
finding_is_the_reason() {
	output=$(regress --nic mlx5 --known /dev/null --filter refusal/xrc/post/inline) &&
		skip 'this libmlx5 is sound'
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

terminal_gets_a_summary() {
	need script
	exits 1 script -qec "rnicemu regress --nic $starved --filter open --filter mix" /dev/null
	equal "$(grep -c 'ok [0-9]* - ' <<<"$output")" 1
	contains "$output" '^# rnicemu: .*max_cq'
	contains "$output" '# 1 passed, [0-9]+ failed'
	equal "$(grep -c '^# rerun: ' <<<"$output")" 20
	contains "$output" 'a file or a pipe gets them all'
}
check 'a terminal gets one failure in full, and a summary' terminal_gets_a_summary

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

# Until the failures were listed at the end, each had its rerun line below it.
older_run_compares() {
	cat >old.tap <<-EOF
		# mlx5 uses /usr/lib/x86_64-linux-gnu/libibverbs.so.1.14.44.0
		not ok 1 - mlx5 $sound
		# failed: hung
		# rerun: rnicemu regress --nic mlx5 --filter $sound
		1..1
		# 0 passed, 1 failed, 0 known failures, 0 skipped, in 0.3 s
	EOF
	regress --nic "$starved" --filter "$sound" >new.tap || :
	exits 0 rnicemu regress --compare old.tap new.tap
	equal "$output" '0 of 1 cases differ'
}
check 'a run that an older rnicemu saved compares' older_run_compares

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
	echo junk >lib/libmlx5-rdmav34.so
	exits 1 regress --lib-dir lib --filter open
	contains "$output" '^# FAILED connectx5 open: .*provider does not load'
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
