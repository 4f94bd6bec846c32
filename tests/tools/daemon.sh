#!/bin/bash
# The shared daemon's life, and `rnicemu daemon`, `stop` and `env`.
# shellcheck disable=SC2016 # inner shells expand these
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

# No check leaves a detached daemon running, even if it fails.
stopping() {
	own_runtime_folder
	trap 'status=$?; rnicemu stop 2>/dev/null || true; (exit $status) && tap_end_check || tap_end_check' EXIT
	"$@"
}

# Stays until ./done exists.
client='rnicemu show daemon --json | jq .pid >>pids; until [ -e done ]; do sleep 0.05; done'

has_lines() {
	[[ -e $1 && $(wc -l <"$1") == "$2" ]]
}

racing_runs_share_one_daemon() {
	local runs=() pid
	for _ in {1..8}; do
		rnicemu run sh -c "$client" &
		runs+=($!)
	done
	wait_until has_lines pids 8
	equal "$(sort -u pids | wc -l)" 1
	equal "$(stat -c %a runtime/*)" $((EUID ? 700 : 711))
	lacks "$(tr '\0' ' ' <"/proc/$(head -n 1 pids)/cmdline")" 'sh -c'
	touch 'done'
	for pid in "${runs[@]}"; do
		wait "$pid"
	done
	wait_until gone "$(head -n 1 pids)"
	nothing_is_left
}
check 'racing runs share one daemon, which leaves after them' stopping racing_runs_share_one_daemon

run_holds_the_daemon() {
	rnicemu run sh -c "$client" &
	wait_until has_lines pids 1
	# The lingering of a daemon that started later is the clock.
	wait_until gone "$(RNICEMU_SOCKET=clock rnicemu run rnicemu show daemon --json | jq .pid)"
	equal "$(daemon_pid)" "$(<pids)"
}
check 'a command that opens no device still keeps the daemon' stopping run_holds_the_daemon

runs_race_with_leaving() {
	for _ in {1..20}; do
		rnicemu stop 2>/dev/null &
		rnicemu run true
		wait $! || true
	done
}
check 'a run that meets a leaving daemon starts the next' stopping runs_race_with_leaving

substitution_does_not_wait() {
	rnicemu run sh -c "$client" &
	wait_until has_lines pids 1
	rnicemu stop
	equal "$(rnicemu run echo out 2>&1 5>&1)" out
	lacks "$(ls -l "/proc/$(daemon_pid)"/{fd,cwd})" "$scratch\$"
	rnicemu stop
	equal "$(timeout "$patience" sh -c 'echo "$(rnicemu daemon --detach 2>&1 5>&1)"ready')" ready
	rnicemu show nics
}
check 'a daemon keeps no pipe or folder of its starter' stopping substitution_does_not_wait

detached_daemon_is_joined() {
	local pid
	rnicemu daemon --detach --nic hip09,name=mine
	pid=$(daemon_pid)
	contains "$(emulated ibv_devices)" mine
	exits 1 rnicemu daemon --detach
	contains "$output" 'already running'
	rnicemu stop
	nothing_is_left
	wait_until gone "$pid"
	exits 1 rnicemu stop
	contains "$output" 'no daemon is running'
}
check 'run joins a detached daemon, and stop ends it' stopping detached_daemon_is_joined

killed_daemon_is_replaced() {
	local pid
	rnicemu daemon --detach --nic hns,name=old
	pid=$(daemon_pid)
	kill -KILL "$pid"
	wait_until gone "$pid"
	output=$(emulated ibv_devices)
	contains "$output" mlx5_0
	lacks "$output" old
	rnicemu stop
	nothing_is_left
}
check 'what a killed daemon left does not hinder the next' stopping killed_daemon_is_replaced

signal_ends_the_daemon() {
	rnicemu daemon &
	wait_until rnicemu show nics
	kill -"$1" $!
	wait $!
	nothing_is_left
}
for signal in INT TERM HUP; do
	check "SIG$signal ends a daemon cleanly" stopping signal_ends_the_daemon "$signal"
done

open_folder_is_refused() {
	local folder
	eval "$(rnicemu env 2>/dev/null | grep RNICEMU_SOCKET)"
	folder=$(dirname "$RNICEMU_SOCKET")
	mkdir -m 777 "$folder"
	exits 125 rnicemu run true
	contains "$output" 'not a folder that only you can use'
	rmdir "$folder"
	mkdir -m 700 elsewhere
	ln -s "$scratch/elsewhere" "$folder"
	exits 125 rnicemu run true
	equal "$(ls -A elsewhere)" ''
}
check 'a socket folder that others can use is refused' stopping open_folder_is_refused

file_is_not_replaced() {
	echo precious >notes
	RNICEMU_SOCKET=notes exits 1 rnicemu daemon --detach
	contains "$output" 'is not a socket'
	equal "$(<notes)" precious
}
check 'RNICEMU_SOCKET never overwrites a file' file_is_not_replaced

long_paths_are_handled() {
	local long
	long=$scratch/$(printf %0100d 0)
	mkdir "$long"
	TMPDIR=$long XDG_RUNTIME_DIR=$long rnicemu run --nic hns true
	RNICEMU_SOCKET=$long/socket exits 2 rnicemu daemon
	contains "$output" 'at most 107 bytes'
}
check 'a long TMPDIR is passed over, and a long socket path refused' long_paths_are_handled

exports_stay_text() {
	export RNICEMU_SOCKET=$'it\'s $(touch x) "`\\\n;*'
	rnicemu daemon --detach --nic hns,name=quoted
	output=$(sh -c 'eval "$(rnicemu env)"; first=$(env); eval "$(rnicemu env)"
		[ "$first" = "$(env)" ] && cd / && ibv_devices')
	contains "$output" quoted
	[[ ! -e x ]]
}
check 'env quotes any path, works from any folder, and can be repeated' stopping exports_stay_text

quiet_daemon_keeps_lines() {
	start_daemon --quiet --nic mlx5,max_cqe=63
	exits 1 emulated ibv_rc_pingpong -g 3 -r 64
	lacks "$output" '^rnicemu:'
	wait_until grep -q max_cqe "$daemon_log"
}
check 'daemon --quiet leaves the lines of all clients to the log' quiet_daemon_keeps_lines

finish
