#!/bin/bash
# `rnicemu run` stands in for its command, and leaves nothing behind.
# shellcheck disable=SC2016 # inner shells expand these
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

# The command writes the pids of its daemon and of itself, then waits.
waiter='rnicemu show daemon --json | jq .pid >daemon; echo $$ >pid.new; mv pid.new pid
	while :; do sleep 0.05; done'

exit_status_is() {
	own_runtime_folder
	touch not-executable
	exits "$1" rnicemu run --nic mlx5 "${@:2}"
	nothing_is_left
}
check 'success is passed on' exit_status_is 0 true
check 'failure is passed on' exit_status_is 42 sh -c 'exit 42'
check 'a command that is not found gives 127' exit_status_is 127 no-such-command
check 'a command that cannot be run gives 126' exit_status_is 126 ./not-executable
check 'a daemon that cannot start gives 125' exit_status_is 125 --pcap no/such/folder true
check 'a log that cannot be opened gives 125' exit_status_is 125 --log no/such/folder true

arguments_and_input_are_untouched() {
	equal "$(rnicemu run --nic hns printf '[%s]' --help '' 'a b' --)" '[--help][][a b][--]'
	equal "$(echo input | rnicemu run --nic hns -- cat)" input
}
check 'arguments and standard input reach the command' arguments_and_input_are_untouched

state_is_inherited() {
	local probe=(sh -c 'ls /proc/$$/fd >&3; exec grep -E "^(Sig(Blk|Ign)|Umask)" /proc/self/status >&3')
	local setup=(env --ignore-signal=CHLD --ignore-signal=PIPE --block-signal=USR1)

	"${setup[@]}" "${probe[@]}" 3>plain <&-
	"${setup[@]}" rnicemu run --nic hns "${probe[@]}" 3>emulated <&-
	diff plain emulated
}
check 'the command inherits descriptors and signal state as without run' state_is_inherited

signal_is_passed_on() {
	local status=0
	own_runtime_folder
	env --default-signal rnicemu run --nic mlx5 sh -c "trap 'exit 7' $1; $waiter" &
	wait_until test -e pid
	kill -"$1" $!
	wait $! || status=$?
	equal "$status" 7
	gone "$(<daemon)"
	nothing_is_left
}
for signal in HUP INT QUIT TERM USR1 ALRM WINCH; do
	check "SIG$signal is passed on" signal_is_passed_on "$signal"
done

dies_of_the_same_signal() {
	equal "$(perl -e 'system @ARGV; print $? & 127' rnicemu run --nic hns sh -c 'kill $$')" 15
}
check 'run dies of the signal that killed its command' dies_of_the_same_signal

ctrl_c_reaches_only_the_command() {
	need script
	own_runtime_folder
	echo "trap 'rnicemu show nics >nics; exit 9' INT; $waiter" >command.sh
	exits 9 timeout "$patience" env --default-signal=INT \
		script -qec 'exec rnicemu run --nic hns sh command.sh' /dev/null < <(
		wait_until test -e pid
		printf '\003'
		wait_until test -s nics
	)
	contains "$(<nics)" hns_0
	nothing_is_left
}
check 'after Ctrl-C the command still has its NICs' ctrl_c_reaches_only_the_command

killed_run_takes_all_along() {
	own_runtime_folder
	setsid rnicemu run --nic mlx5 sh -c "$waiter" &
	wait_until test -e pid
	kill -KILL -- "$1$!"
	wait_until gone "$(<daemon)"
	wait_until gone "$(<pid)"
	nothing_is_left
}
check 'a killed run takes its daemon and command along' killed_run_takes_all_along ''
check 'a killed process group takes its daemon along' killed_run_takes_all_along -

crashed_daemon_is_reported() {
	own_runtime_folder
	exits 125 rnicemu run --nic hns sh -c 'kill -KILL $(rnicemu show daemon --json | jq .pid)'
	contains "$output" 'the daemon was killed'
	nothing_is_left
}
check 'a private daemon that is killed fails the run, and is cleaned up' crashed_daemon_is_reported

private_daemons_are_apart() {
	start_daemon --nic hns,name=outer
	output=$(emulated rnicemu run --nic mlx5,name=inner sh -c 'ibv_devices; echo "$LD_PRELOAD"')
	contains "$output" inner
	lacks "$output" 'outer|preload\.so.*preload\.so'
	contains "$(emulated ibv_devices)" outer
}
check 'a run with options gets its own daemon, even inside another' private_daemons_are_apart

nics_are_listed_in_order() {
	output=$(rnicemu run "${@:2}" ibv_devices | awk 'NR > 2 { print $1 }' | xargs)
	equal "$output" "$1"
}
check 'the default NICs are mlx5_0 and hns_0' nics_are_listed_in_order 'mlx5_0 hns_0' --seed 1
check 'NICs are listed as configured, and names avoid those given' nics_are_listed_in_order \
	'hns_1 z mlx5_0 hns_0' --nic hip09 --nic mlx5,name=z --nic connectx4 --nic mlx5,name=hns_0

environment_is_kept() {
	output=$(LD_PRELOAD=libm.so.6 ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0 \
		rnicemu run --nic hns --quiet env)
	contains "$output" '^LD_PRELOAD=libm.so.6:[^:]*librnicemu-preload.so$'
	contains "$output" '^ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0$'
	contains "$output" '^RNICEMU_QUIET=1$'
}
check "the user's preloads and sanitizer options are kept" environment_is_kept

lib_dir_is_used() {
	local system
	system=$(pkg-config --variable=libdir libibverbs)
	mkdir -p 'my build/libibverbs'
	cp -L "$system/libibverbs.so.1" 'my build'
	cp -L "$system"/libibverbs/libhns-rdmav*.so 'my build/libibverbs'
	output=$(rnicemu run --nic hns --lib-dir 'my build' env -C / LD_DEBUG=libs ibv_devices 2>&1)
	contains "$output" "calling init: $scratch/my build/libibverbs.so.1"
	contains "$(grep -m 1 'calling init: .*libhns' <<<"$output")" "$scratch/my build/"
	contains "$output" hns_0
}
check '--lib-dir loads that libibverbs, and its providers first' lib_dir_is_used

lines_appear_once() {
	local refused=(--nic 'mlx5,max_cqe=63' --log log ibv_rc_pingpong -g 3 -r 64)

	exits 1 rnicemu run "${refused[@]}"
	equal "$(grep -c '^rnicemu: .*max_cqe' <<<"$output")" 1
	exits 1 rnicemu run --quiet "${refused[@]}"
	lacks "$output" '^rnicemu:'
	equal "$(grep -c max_cqe log)" 2
	output=$(rnicemu run --quiet --nic mlx5,max_cqe=63 sh -c 'ibv_rc_pingpong -g 3 -r 64
		until rnicemu show log | grep max_cqe; do sleep 0.01; done')
	contains "$output" '^rnicemu: mlx5_0'
}
check 'an explaining line appears once, and the log has it too' lines_appear_once

findings_fail_the_run() {
	local sloppy=$build/tests/tools/sloppy

	exits 0 rnicemu run --nic mlx5 "$sloppy"
	exits 3 rnicemu run --strict "$sloppy"
	contains "$output" 'reserved bits.* \[strict\]$'
	exits 3 rnicemu run --strict --quiet "$sloppy"
	exits 7 rnicemu run --strict sh -c '"$0"; exit 7' "$sloppy"
	exits 3 rnicemu run --strict sh -c 'rnicemu run "$0"; echo "joined $?"
		rnicemu run ibv_devinfo >/dev/null; echo "later $?"' "$sloppy"
	contains "$output" '^joined 3$'
	contains "$output" '^later 0$'
}
check 'a finding of --strict fails the run that it happens in' findings_fail_the_run

capture_goes_to_a_pipe() {
	equal "$(rnicemu run --pcap /dev/stdout true | wc -c)" 24
	equal "$(rnicemu run --pcap /dev/fd/7 true 7>&1 >/dev/null | wc -c)" 24
}
check '--pcap may name an inherited pipe' capture_goes_to_a_pipe

failed_capture_is_seen() {
	exits 0 rnicemu run --pcap /dev/full true
	contains "$output" 'cannot write the capture /dev/full: No space'
}
check 'a capture that fails is reported outside the log too' failed_capture_is_seen

seed_is_printed() {
	exits 0 rnicemu run --fault drop=1% sh -c 'rnicemu show nics --json >nics'
	equal "$output" "rnicemu: faults follow --seed $(jq '.[0].seed' nics)"
	exits 0 rnicemu run --nic hns,pages=random --seed 0x10 true
	equal "$output" 'rnicemu: pages follow --seed 16'
}
check 'a run that depends on its seed prints it' seed_is_printed

finish
