#!/bin/bash
# `rnicemu regress`: known failures excuse what they name, and a skip must be expected.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../support/tap.sh"

unset RNICEMU_SOCKET
# One CQ is too few for any case but `open`.
starved=mlx5,max_cq=1
sound=mix/rc/post/batched
system=$(dirname "$(ldd "$(command -v ibv_devices)" | awk '/libibverbs/ { print $3 }')")

regress() {
	rnicemu regress --timeout "$patience" "$@"
}

# known LINE...
known() {
	printf '%s\n' "$@" >known
}

# as_release NUMBER: fills ./lib with the system's libraries, under the name of that release.
as_release() {
	rm -rf lib && mkdir lib
	cp "$system/libibverbs.so.1" "lib/libibverbs.so.1.14.$1"
	ln -s "libibverbs.so.1.14.$1" lib/libibverbs.so.1
	cp "$system"/libibverbs/lib{hns,mlx5}-rdmav*.so lib
}

need_release_44() {
	[[ $(realpath "$system/libibverbs.so.1") == *.44.0 ]] || skip 'it needs the bugs of rdma-core 44.0'
}

plain_lines_are_excused() {
	printf '\xef\xbb\xbf# saved on Windows\r\n\r\n  connectx5\tmix/rc  too few CQs\r\n* open fixed' >known
	exits 0 regress --nic "$starved" --filter open --filter "$sound" --known known
	contains "$output" "^not ok 2 - .* # TODO too few CQs\$"
	contains "$output" "^# line 3 of known has no 'fails:'"
	contains "$output" '^# no longer failing: \* open \(line 4 '
	known 'hip08 mix/rc another model'
	exits 1 regress --nic "$starved" --filter "$sound" --known known
	contains "$output" '^# rerun: .* --known known '
}
check 'a line of a model and cases excuses those alone' plain_lines_are_excused

only_the_named_failure_is_excused() {
	local reason
	exits 1 regress --nic "$starved" --filter "$sound"
	reason=$(sed -n 's/^# failed: //p' <<<"$output")
	known '* mix few CQs' "	fails: $reason"
	exits 0 regress --nic "$starved" --filter "$sound" --known known
	contains "$output" '^# known, in 1 case: few CQs$'
	known '* mix few CQs' "fails: ${reason:0:3}*${reason: -3}"
	exits 0 regress --nic "$starved" --filter "$sound" --known known
	exits 1 regress --nic mlx5,max_qp=1 --filter "$sound" --known <(echo "* mix x
		fails: $reason")
	known '* mix brackets are text' 'fails: [a-z]'
	exits 1 regress --nic "$starved" --filter "$sound" --known known
}
check 'fails: excuses the failure that it names, and no other' only_the_named_failure_is_excused

# Each lap of this case has a finding, and its data goes wrong too.
finding_hides_nothing() {
	local run=(regress --nic hip09 --filter slots/rc/wr/inline-send --known known)
	need_release_44
	known '* */wr owner' 'fails: up to its last slot'
	exits 1 "${run[@]}"
	contains "$output" '^# FAILED .* bytes are wrong'
	lacks "$output" '^# FAILED .*owner'
	known '* */wr data' 'fails: bytes are wrong'
	exits 1 "${run[@]}"
	contains "$output" '^# FAILED .*owner'
	known '* */wr owner' 'fails: up to its last slot' '* slots data' 'fails: bytes are wrong'
	exits 0 "${run[@]}"
}
check 'a case that fails in two ways needs both to be known' finding_hides_nothing

upstream_bugs_go_by_release() {
	local run=(regress --nic hip08 --filter slots/rc/wr/write) release
	need_release_44
	exits 0 "${run[@]}"
	contains "$output" '^# known, in 1 case: c292b7809 '
	contains "$output" '^# 0 passed, 0 failed, 1 known failures'
	exits 1 "${run[@]}" --known /dev/null
	for release in 43.9 44.2 45.1 46.0; do
		as_release $release
		exits 0 "${run[@]}" --lib-dir lib
	done
	for release in 44.3 44.12 46.1 47.0 100.0; do
		as_release $release
		exits 1 "${run[@]}" --lib-dir lib
	done
	as_release none
	exits 1 "${run[@]}" --lib-dir lib
	contains "$output" 'counts as the newest'
}
check "upstream's bugs are excused only in the releases that have them" upstream_bugs_go_by_release

since_is_the_first_release() {
	known '* mix few CQs' 'since: 50 49.2'
	as_release 49.1
	exits 1 regress --nic "$starved" --filter "$sound" --known known --lib-dir lib
	as_release 49.2
	exits 0 regress --nic "$starved" --filter "$sound" --known known --lib-dir lib
}
check 'since: names the first release' since_is_the_first_release

filter_makes_no_line_stale() {
	known '* mix/rc/post some fail' "* $sound fixed"
	exits 0 regress --nic mlx5 --filter "$sound" --known known
	contains "$output" 'no longer failing: .*line 2 of known\), on mlx5$'
	lacks "$output" 'line 1 '
}
check 'a line is said to pass only if all its cases ran' filter_makes_no_line_stale

expected_skip_passes() {
	exits 0 regress --nic hip08 --filter open --filter mix/ud/post/batched --known /dev/null
	contains "$output" '^ok 2 - hip08 mix/ud/post/batched # SKIP a UD QP'
	exits 1 regress --nic hip08 --filter mix/ud/post/batched
	contains "$output" '^# FAILED: every case was skipped'
}
check 'what a model lacks is skipped, but something must run' expected_skip_passes

# Under a later release's name, this libhns has lost its thread domains.
lost_feature_fails() {
	local run=(regress --nic hip09 --lib-dir lib --filter open --filter threads/rc/post/domain)
	need_release_44
	as_release 52.0
	exits 0 "${run[@]}"
	as_release 53.0
	exits 1 "${run[@]}"
	contains "$output" '^# FAILED hip09 threads/rc/post/domain: skipped, .*a thread domain'
	known '* threads any failure'
	exits 1 "${run[@]}" --known known
	known '* threads left out on purpose' 'skips: a thread domain'
	exits 0 "${run[@]}" --known known
}
check 'a skip that is not expected fails' lost_feature_fails

# refused MESSAGE LINE...
refused() {
	known "${@:2}"
	exits 2 regress --known known
	contains "$output" "known:$(($# - 1)): .*$1"
}
check 'a line with no model is refused' refused 'expected a model' "$sound"
check 'fails: with no entry is refused' refused 'belongs below' 'fails: x'
check 'an empty fails: is refused' refused 'needs a value' '* mix x' 'fails:'
check 'an unknown key is refused' refused "'fail:' is none" '* mix x' 'fail: x'
check 'a bad release is refused' refused "'v47' is no release" '* mix x' 'before: v47'
check 'CR alone ends no line' refused 'not with CR alone' $'# comment\r* mix x'
check 'a no-break space is refused' refused 'no-break space' '* mix x' $'fails: a\xc2\xa0b'
finish
