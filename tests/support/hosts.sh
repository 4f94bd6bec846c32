# shellcheck shell=bash
# For tests whose hosts are named network namespaces. A host with a daemon runs commands on its
# emulated NIC, and one without on whatever the kernel has.

# shellcheck source=tests/support/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"

# on HOST COMMAND...
on() {
	local host=$1 emulator=()
	shift
	[[ ! -S $scratch/$host ]] ||
		emulator=(rnicemu run ${RNICEMU_TEST_LIB_DIR:+--lib-dir "$RNICEMU_TEST_LIB_DIR"} --)
	RNICEMU_SOCKET=$scratch/$host timeout -k 5 "$patience" \
		nsenter --net="/run/netns/$host" "${emulator[@]}" "$@"
}

# ask HOST ARGUMENT...: a subcommand of rnicemu, for that host's daemon.
ask() {
	RNICEMU_SOCKET=$scratch/$1 rnicemu "${@:2}"
}

# start_host HOST OPTION...: starts its daemon, which is stopped when the check ends.
start_host() {
	local host=$1 log=$scratch/daemon-$1.log
	shift
	RNICEMU_SOCKET=$scratch/$host nsenter --net="/run/netns/$host" rnicemu daemon "$@" >"$log" 2>&1 &
	tap_daemons+=($!)
	RNICEMU_SOCKET=$scratch/$host wait_until tap_alive_and $! "$log" tap_daemon_answers
}

# number HOST WHAT KEY: a number from `rnicemu show WHAT`, for the first NIC.
number() {
	ask "$1" show "$2" --json | grep -Eom 1 "\"$3\": *[0-9]+" | grep -Eo '[0-9]+$'
}

# none_of HOST COUNTER...
none_of() {
	local counter counters
	counters=$(ask "$1" show counters --json)
	for counter in "${@:2}"; do
		contains "$counters" "\"$counter\": *0\\b"
	done
}

tcp_listener() {
	[[ -n $(nsenter --net="/run/netns/$1" ss -Hltn) ]]
}

cm_listener() {
	if [[ -S $scratch/$1 ]]; then
		grep -q 'rdma_cm: listening on' "$scratch/daemon-$1.log"
	else
		[[ $(rdma resource show cm_id) == *LISTEN* ]]
	fi
}

# between SERVER_HOST CLIENT_HOST tcp|cm SERVER_COMMAND... -- CLIENT_COMMAND...: both must succeed.
between() {
	local server_host=$1 client_host=$2 meeting=$3 command=()
	shift 3
	while [[ $1 != -- ]]; do
		command+=("$1")
		shift
	done
	shift
	on "$server_host" "${command[@]}" >server.out 2>&1 &
	server_pid=$!
	await_server "${meeting}_listener" "$server_host"
	client_output=$(on "$client_host" "$@" 2>&1) ||
		fail "the client exited with $?: $client_output"$'\n'"server: $(<server.out)"
	wait "$server_pid" || fail "the server exited with $?: $(<server.out)"
}
