# shellcheck shell=bash
# shellcheck source=tests/support/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"

# shellcheck disable=SC2034 # for the scripts
build=$(dirname "$(command -v rnicemu)")

# Makes the empty folder ./runtime the place of this check's daemons, the user's own included.
own_runtime_folder() {
	mkdir runtime
	export XDG_RUNTIME_DIR=$scratch/runtime
	unset RNICEMU_SOCKET
}

nothing_is_left() {
	[[ -z $(ls -A runtime) ]]
}

# gone PID: a zombie counts, as the first process of a container may reap nothing.
gone() {
	[[ $1 ]] || fail "no pid was given"
	! grep -Eqs '^State:\s+[^Z[:space:]]' "/proc/$1/status"
}

# Prints the pid of the daemon that RNICEMU_SOCKET names, or else the user's.
daemon_pid() {
	rnicemu show daemon --json | jq .pid
}
