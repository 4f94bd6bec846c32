#!/bin/bash
# Usage: tools/demo.sh [IB_WRITE_BW_OPTION]...
# Installs the packages that are missing, builds, and runs stock ib_write_bw from an emulated
# ConnectX-5 to another, over UDP.
set -eu -o pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/setup.sh"

# port_is PORT STATE: whether a TCP socket there is in a state that matches. 0A is listening.
port_is() {
	grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ $2 " /proc/net/tcp{,6}
}

transfer() {
	local port=18515 server

	while port_is "$port" ..; do
		port=$((port + 1))
	done
	ib_write_bw -d mlx5_1 -F -p "$port" "$@" >/dev/null &
	server=$!
	# shellcheck disable=SC2064 # the pid is wanted now
	trap "kill $server 2>/dev/null || true" EXIT
	until port_is "$port" 0A; do
		kill -0 "$server" 2>/dev/null || die "the ib_write_bw server did not start"
		sleep 0.05
	done
	ib_write_bw -d mlx5_0 -F -p "$port" "$@" 127.0.0.1
	wait "$server"
	echo
	"$build/rnicemu" show nics
	echo
	"$build/rnicemu" show counters | grep -E '^COUNTER|^port_(xmit|rcv)_(packets|data)'
}

if [[ ${1-} == --under-rnicemu ]]; then
	transfer "${@:2}"
	exit
fi
install_packages "${build_packages[@]}" "${demo_packages[@]}"
# shellcheck disable=SC2119 # our arguments are for ib_write_bw
build_tree
exec "$build/rnicemu" run --nic mlx5 --nic mlx5 bash "$0" --under-rnicemu "$@"
