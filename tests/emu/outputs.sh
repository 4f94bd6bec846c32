#!/bin/bash
# --log and --pcap, on files that are full and on pipes whose readers come late, stall or leave.
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

# Each call gives the log a line.
refused=(ibv_rc_pingpong -d mlx5_0 -i 2)

full_log_is_reported() {
	exits 0 rnicemu run --quiet --log /dev/full --pcap /dev/full sh -c '"$@" || :' - "${refused[@]}"
	contains "$output" 'cannot write the log: No space left'
	contains "$output" 'cannot write the capture /dev/full: No space left'
}
check 'run reports a full log and a full capture' full_log_is_reported

detached_daemon_reports_too() {
	export RNICEMU_SOCKET=$scratch/socket
	rnicemu daemon --detach --pcap /dev/full
	local shown
	shown=$(rnicemu show daemon --json) || :
	exits 0 rnicemu stop
	contains "$output" 'cannot write the capture /dev/full'
	contains "$(jq -r .alerts <<<"$shown")" 'cannot write the capture /dev/full'
}
check 'show daemon and stop report for a detached daemon' detached_daemon_reports_too

start_waiting_for_reader() {
	own_runtime_folder
	mkfifo fifo
	rnicemu run "$1" fifo touch ran 2>said &
	wait_until grep -qs 'waiting for a reader of fifo' said
}

wait_for_a_reader_can_be_ended() {
	start_waiting_for_reader "$1"
	equal "$(pgrep -P $! || :)" ''
	kill $!
	wait $! || equal $? 143
	nothing_is_left
	[[ ! -e ran ]]
}
check 'SIGTERM ends the wait for a reader of the capture' wait_for_a_reader_can_be_ended --pcap
check 'SIGTERM ends the wait for a reader of the log' wait_for_a_reader_can_be_ended --log

late_reader_gets_the_capture() {
	start_waiting_for_reader --pcap
	equal "$(timeout "$patience" wc -c <fifo)" 24
	wait $!
	[[ -e ran ]]
}
check 'a reader that comes late gets the capture' late_reader_gets_the_capture

# Fills the pipe of a FIFO that this shell holds open.
fill() {
	dd if=/dev/zero of="$1" bs=4096 oflag=nonblock 2>/dev/null || :
}

stalled_readers_stop_nothing() {
	local option pids=()
	mkfifo log pcap
	exec 7<>log 8<>pcap
	for option in log pcap; do
		fill $option
		timeout "$patience" rnicemu run --quiet --$option $option \
			sh -c '"$@"; ibv_devices' - "${refused[@]}" >$option.out 2>&1 &
		pids+=($!)
	done
	wait "${pids[0]}"
	wait "${pids[1]}"
	contains "$(<log.out)" hns_0
	contains "$(<log.out)" 'cannot write the log: its reader has stopped reading'
	contains "$(<pcap.out)" 'cannot write the capture pcap: its reader has stopped reading'
}
check 'a stalled reader holds up neither the NICs nor the end' stalled_readers_stop_nothing

finish
