# shellcheck shell=bash
# For tests that boot guests once, and then run many checks from the host:
#
#	boot trixie --guests 2
#	guest_check 'a guest has the device' guest 2 ibv_devinfo -d mlx5_0
#	shut_down 0
#
# shellcheck source=tests/support/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"

patience=${TEST_PATIENCE:-120}
support=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck disable=SC2034 # for the scripts
{
	build=$(dirname "$(command -v rnicemu)")
	read -ra kernels <<<"${VM_KERNELS:-bookworm trixie trixie-backports}"
	port=/sys/class/infiniband/mlx5_0/ports/1
	# Of 192.0.2.N: the kernel lists the link-local address first, and RoCE v1 before v2.
	gid_v1=2 gid_v2=3
}

# boot KERNEL OPTION...: starts `rnicemu vm`, and points RNICEMU_SOCKET at its daemon. Its standard
# error goes to $session/errors and its log to $session/log.
boot() {
	kernel=$1
	shift
	session=$(mktemp -d "$tap_root/guests.XXXXXX")
	export RNICEMU_SOCKET=$session/socket
	mkfifo "$session/requests"
	{
		rnicemu vm --kernel "$kernel" --log "$session/log" "$@" -- \
			/usr/bin/python3 -BIS "$support/relay.py" <"$session/requests" 2>"$session/errors" |
			deliver_replies
		echo "${PIPESTATUS[0]}" >"$session/status"
	} &
	session_pid=$!
	# The guests end when this closes, as it does if the script is killed.
	exec {requests}<>"$session/requests"
	patience=600 guest_check 'the guests boot' guest 1 true
}

deliver_replies() {
	local number reply
	while read -r number reply; do
		echo "  $reply" 1<>"$session/reply$number" &
	done
}

# request WORDS: prints the output in relay.py's reply, and returns its status.
request() (
	number=$SRANDOM deadline=$((SECONDS + patience))
	mkfifo "$session/reply$number"
	exec <>"$session/reply$number"
	[[ -e $session/status ]] || { flock 3 && echo "$number $*" >&3; } 3<>"$session/requests"
	# A read that times out may lose a byte, so the reply starts with two spaces.
	until read -r -t 1 -N 1; do
		[[ ! -e $session/status ]] || fail "the guests have ended:"$'\n'"$(<"$session/errors")"
		((SECONDS < deadline)) || fail "a guest did not answer within $patience s"
	done
	read -r status text
	base64 -d <<<"$text"
	exit "$status"
)

# guest NUMBER COMMAND...: runs it in that guest, under `set -e`, and prints both its streams once it
# has ended. COMMAND may be a function of this script, and then has the others too.
guest() {
	local number=$1 script=''
	shift
	! declare -F "$1" >/dev/null || script=$(declare -f && declare -p patience port build gid_v{1,2})
	request "$number" "$(base64 -w 0 <<<"$script"$'\n'"${*@Q}")"
}

# guest_check NAME COMMAND...: as check, and afterwards kills what that left running in the guests.
guest_check() {
	check "$kernel: $1" then_cancel "${@:2}"
}

then_cancel() {
	trap end_guest_check EXIT
	"$@"
}

end_guest_check() {
	local verdict=$?
	set +e
	request cancel || verdict=1
	(exit "$verdict")
	tap_end_check
}

# shut_down STATUS: a check that `rnicemu vm` ends with that status, which rules out a kernel warning.
shut_down() {
	echo '0 quit' >&"$requests"
	exec {requests}>&-
	TEST_FILTER='' check "$kernel: rnicemu vm ends with $1" ended_with "$1"
	[[ -e $session/status ]] || tap_kill_tree "$session_pid"
	wait "$session_pid"
}

ended_with() {
	wait_until test -s "$session/status"
	[[ $(<"$session/status") == "$1" ]] ||
		fail "it ended with $(<"$session/status"):"$'\n'"$(tail -n 100 "$session/errors")"
}

# These are for a guest.
netdev() {
	ls /sys/class/infiniband/mlx5_0/device/net
}

cm_listens() {
	[[ $(rdma resource show cm_id) == *LISTEN* ]]
}

# soon_listens PORT: it waits a little, and starts no process, as each is dear without KVM.
soon_listens() {
	local entry tries
	printf -v entry ':%04X [0:]+ 0A ' "$1"
	exec <> <(:)
	for ((tries = 0; tries < 60; tries++)); do
		[[ ! $(</proc/net/tcp)$(</proc/net/tcp6) =~ $entry ]] || return 0
		read -rt 0.05 || true
	done
	return 1
}

port_is() {
	grep -qs "$1" "$port/state"
}

# has_gid TEXT: whether the start of the table has an entry with that text.
has_gid() {
	grep -qs "$1" "$port"/gids/{0..15}
}

ping_once() {
	/run/rnicemu/busybox ping -c 1 -W "$patience" "$@"
}

# meet SERVER_GUEST CLIENT_GUEST PORT|cm SERVER_COMMAND... -- CLIENT_COMMAND...: both must succeed.
# A guest may be `host`, for a process on a NIC with net=. Sets $client_output and $server_output.
meet() {
	local server=$1 client=$2 place=$3 command=() listeners
	shift 3
	while [[ $1 != -- ]]; do
		command+=("$1")
		shift
	done
	shift
	listeners=$(host_listeners)
	run_on "$server" "${command[@]}" >server.out 2>&1 &
	server_pid=$!
	if [[ $server == host ]]; then
		await_server more_host_listeners "$listeners"
	elif [[ $place == cm ]]; then
		await_server guest "$server" cm_listens
	else
		await_server guest "$server" soon_listens "$place"
	fi
	client_output=$(run_on "$client" "$@" 2>&1) ||
		fail "the client exited with $?: $client_output"$'\n'"server: $(request cancel; cat server.out)"
	wait "$server_pid" || fail "the server exited with $?: $(<server.out)"
	# shellcheck disable=SC2034 # for the caller
	server_output=$(<server.out)
}

run_on() {
	if [[ $1 == host ]]; then
		emulated "${@:2}"
	else
		guest "$@"
	fi
}

host_listeners() {
	grep -c 'rdma_cm: listening on' "$session/log" || true
}

more_host_listeners() {
	(($(host_listeners) > $1))
}

# rping_between SERVER_GUEST CLIENT_GUEST ADDRESS: each side checks what it READs and is WRITTEN.
rping_between() {
	local options=(-a "$3" -V -C 5 -S 60000)
	meet "$1" "$2" cm rping -s "${options[@]}" -- rping -c -d "${options[@]}"
	equal "$(grep -c 'recv completion' <<<"$client_output")" 10
	lacks "$client_output" 'data mismatch'
}

# counter NIC NAME: from `rnicemu show counters`.
counter() {
	rnicemu show counters --json | jq -e ".[] | select(.nic == \"$1\").$2"
}

# objects NIC: how many QPs, CQs and keys it has.
objects() {
	local kind
	for kind in qps cqs mrs; do
		rnicemu show $kind --json | jq "map(select(.nic == \"$1\")) | length"
	done | xargs
}
