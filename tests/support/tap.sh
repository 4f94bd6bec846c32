# shellcheck shell=bash
# For test scripts, which use the rnicemu on PATH and print TAP:
#
#	# shellcheck source=tests/support/tap.sh
#	. "$(dirname "$0")/tap.sh"
#
#	rping_connects() {
#		start_daemon --nic "$1"
#		port=$(free_port)
#		...
#		contains "$output" 'ping data'
#	}
#	check 'rping connects on mlx5' rping_connects mlx5
#	finish
#
# TEST_FILTER=TEXT in the environment runs only the checks with TEXT in their names.

set -u -o pipefail

tap_count=0
tap_failed=0
tap_daemons=()
tap_root=$(mktemp -d /tmp/rnicemu-test.XXXXXX) || exit
trap 'rm -rf "$tap_root"' EXIT
trap 'exit 1' HUP INT TERM
# A check that forgets start_daemon must not reach the user's own daemon.
export RNICEMU_SOCKET=$tap_root/none
unset RNICEMU_QUIET

# The perftest releases that first had this option ask every NIC an mlx5dv question without it, and
# fail on hns.
if [[ $(ib_write_bw --help 2>&1) == *--no_ddp* ]]; then
	mkdir "$tap_root/bin"
	for tap_program in ib_{write,read,send,atomic}_{bw,lat}; do
		printf '#!/bin/sh\nexec %q --no_ddp "$@"\n' "$(command -v "$tap_program")" \
			>"$tap_root/bin/$tap_program"
	done
	chmod +x "$tap_root"/bin/*
	PATH=$tap_root/bin:$PATH
fi

# Seconds that one command or one wait may take.
patience=${TEST_PATIENCE:-60}

# check NAME COMMAND...: one test. COMMAND runs in a subshell under `set -e`, in the fresh folder
# $scratch. Its output is shown if it fails. Its daemons and background jobs are stopped afterwards.
check() {
	local name=$1 status
	shift
	[[ $name == *"${TEST_FILTER:-}"* ]] || return 0
	scratch=$tap_root/$((++tap_count))
	mkdir "$scratch"
	(
		set -e
		cd "$scratch"
		trap tap_end_check EXIT
		"$@"
	) >"$scratch.out" 2>&1 </dev/null
	status=$?
	case $status in
	0) echo "ok $tap_count - $name" ;;
	77) echo "ok $tap_count - $name # SKIP $(tail -n 1 "$scratch.out")" ;;
	*)
		echo "not ok $tap_count - $name"
		sed 's/^/# /' "$scratch.out"
		tap_failed=1
		;;
	esac
}

# The last command of a script.
finish() {
	echo "1..$tap_count"
	return "$tap_failed"
}

# These end a check.
fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	echo "$*"
	exit 77
}

# need PROGRAM...: skips the check unless they are all installed.
need() {
	local program
	for program; do
		command -v "$program" >/dev/null || skip "$program is not installed"
	done
}

# equal ACTUAL EXPECTED
equal() {
	[[ $1 == "$2" ]] || fail "expected '$2', got '$1'"
}

# contains TEXT REGEX, lacks TEXT REGEX: whether a line matches the extended regular expression.
contains() {
	grep -Eq -- "$2" <<<"$1" || fail "no line matches '$2' in:"$'\n'"$1"
}

lacks() {
	! grep -Eq -- "$2" <<<"$1" || fail "a line matches '$2' in:"$'\n'"$1"
}

# exits STATUS COMMAND...: runs it, leaving both its output streams in $output.
exits() {
	local expected=$1 status=0
	shift
	output=$("$@" 2>&1) || status=$?
	((status == expected)) || fail "$* exited with $status, not $expected:"$'\n'"$output"
}

# wait_until COMMAND...: repeats it until it succeeds.
wait_until() {
	local deadline=$((SECONDS + patience))
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		sleep 0.01
	done
}

# start_daemon OPTION...: starts a daemon for this check and points RNICEMU_SOCKET at it. Sets
# $daemon_pid and $daemon_log. The check fails unless the daemon exits with 0 when it is stopped.
start_daemon() {
	export RNICEMU_SOCKET=$scratch/daemon${#tap_daemons[@]}
	daemon_log=$RNICEMU_SOCKET.log
	rnicemu daemon "$@" >"$daemon_log" 2>&1 &
	daemon_pid=$!
	tap_daemons+=("$daemon_pid")
	wait_until tap_alive_and "$daemon_pid" "$daemon_log" tap_daemon_answers
}

# emulated COMMAND...: runs it, for a limited time, on the daemon at RNICEMU_SOCKET and with the
# rdma-core in RNICEMU_TEST_LIB_DIR if that is set.
emulated() {
	timeout -k 5 "$patience" \
		rnicemu run ${RNICEMU_TEST_LIB_DIR:+--lib-dir "$RNICEMU_TEST_LIB_DIR"} -- "$@"
}

# Prints a TCP port that is not in use, from below the range that the kernel hands out.
free_port() {
	local port
	while port=$((10000 + SRANDOM % 22000)) && tap_port_is "$port" '..'; do :; done
	echo "$port"
}

# listening PORT: whether a TCP socket listens there. It does not connect to find out.
listening() {
	tap_port_is "$1" 0A
}

# start_server COMMAND...: runs `emulated COMMAND` in the background, writing to ./server.out.
start_server() {
	emulated "$@" >server.out 2>&1 &
	server_pid=$!
}

# await_server CONDITION...: as wait_until, but fails as soon as the server has ended.
await_server() {
	wait_until tap_alive_and "$server_pid" server.out "$@"
}

# run_client COMMAND...: runs `emulated COMMAND`, then waits for the server. Both must succeed.
# Leaves what they printed in $client_output and $server_output.
run_client() {
	client_output=$(emulated "$@" 2>&1) ||
		fail "the client exited with $?: $client_output"$'\n'"server: $(<server.out)"
	wait "$server_pid" || fail "the server exited with $?: $(<server.out)"
	# shellcheck disable=SC2034 # for the caller
	server_output=$(<server.out)
}

# run_pair PORT SERVER_COMMAND... -- CLIENT_COMMAND...: for a server that listens on a TCP port.
run_pair() {
	local port=$1 words=()
	shift
	while [[ $1 != -- ]]; do
		words+=("$1")
		shift
	done
	shift
	start_server "${words[@]}"
	await_server listening "$port"
	run_client "$@"
}

tap_port_is() {
	grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ $2 " /proc/net/tcp{,6}
}

tap_alive_and() {
	local pid=$1 log=$2
	shift 2
	"$@" && return
	kill -0 "$pid" 2>/dev/null || fail "ended early: $(<"$log")"
	return 1
}

tap_daemon_answers() {
	[[ -S $RNICEMU_SOCKET ]] && rnicemu show nics >/dev/null 2>&1
}

tap_kill_tree() {
	local child
	for child in $(pgrep -P "$1"); do
		tap_kill_tree "$child"
	done
	kill "$1" 2>/dev/null
}

tap_end_check() {
	local status=$? pid
	set +e
	for pid in $(jobs -p); do
		tap_kill_tree "$pid"
	done
	for pid in "${tap_daemons[@]}"; do
		wait "$pid" || {
			echo "a daemon exited with $?"
			status=1
		}
	done
	((status == 0 || status == 77)) || grep -Hs '' "$scratch"/daemon*.log
	exit "$status"
}
