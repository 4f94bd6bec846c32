#!/bin/bash
# Clients and daemons in namespaces of their own, as containers have them, and as other users.
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

application=$build/tests/tools/application
container=(unshare --user --map-root-user --mount --pid --fork --kill-child --mount-proc)

# Its pid namespace has none of the clients.
start_sidecar() {
	"${container[@]}" true 2>/dev/null || skip 'this user cannot make a pid namespace'
	"${container[@]}" rnicemu daemon --export "$scratch/export" "$@" >daemon.log 2>&1 &
	export RNICEMU_SOCKET=$scratch/export/socket
	wait_until tap_alive_and $! daemon.log tap_daemon_answers
	trap 'rnicemu stop; tap_end_check' EXIT
}

# in_container COMMAND...: it has the exported folder at another path, and one variable.
in_container() {
	mkdir -p mounted
	# shellcheck disable=SC2016 # for the inner shell
	timeout -k 5 "$patience" "${container[@]}" sh -c 'mount --bind export mounted && mount -t tmpfs none export &&
		exec env -u RNICEMU_SOCKET LD_PRELOAD="$PWD/mounted/rnicemu-preload.so" "$@"' sh \
		env ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0 "$@"
}

two_containers_reach_each_other() {
	local port pingpong
	port=$(free_port)
	pingpong=(ibv_rc_pingpong -g 3 -p "$port" -n 50 -s 20000 -c -e)
	start_sidecar --nic "$1"
	in_container "${pingpong[@]}" >server.out 2>&1 &
	wait_until listening "$port"
	equal "$(rnicemu show qps --json | jq -r '.[0].process')" ibv_rc_pingpong
	exits 0 in_container "${pingpong[@]}" localhost
	wait $!
	contains "$output" '^50 iters in'
	lacks "$output$(<server.out)" 'invalid data|^rnicemu:'
}
check 'two containers reach each other through a sidecar on mlx5' two_containers_reach_each_other mlx5
check 'two containers reach each other through a sidecar on hns' two_containers_reach_each_other hns

has_no_qps() {
	[[ $(rnicemu show qps --json | jq length) == 0 ]]
}

a_sidecar_guards_memory() {
	start_sidecar --nic mlx5
	exits 0 in_container "$application" write unmap
	contains "$output" '\[stale-memory\]'
	wait_until has_no_qps
}
check 'a sidecar sees released memory, and the end of a client' a_sidecar_guards_memory

a_hidden_socket_is_explained() {
	"${container[@]}" true 2>/dev/null || skip 'this user cannot make a mount namespace'
	start_daemon --nic mlx5
	output=$(emulated "${container[@]}" sh -c "mount -t tmpfs none '$scratch' && ibv_devinfo" 2>&1) && fail 'it found a NIC'
	contains "$output" 'has its own /tmp or mounts.*--export DIR'
}
check 'a client with a private /tmp is told what to do' a_hidden_socket_is_explained

steps_work() {
	start_daemon --nic "$1"
	exits 0 emulated "$application" "${@:2}"
	equal "$output" ''
}
check 'a client may turn non-dumpable before its first verb' steps_work mlx5 undumpable write still-undumpable
check 'a client may turn non-dumpable between two contexts' steps_work hns write undumpable write

# as_root FUNCTION ARGUMENT...: other users need to reach the scratch folder and the programs.
as_root() {
	((EUID == 0)) || skip 'only root can become another user'
	chmod go+x "$tap_root"
	"$@"
}
check 'a server may drop root before its first verb' as_root steps_work mlx5 drop-root write
check 'a server may drop root between two contexts' as_root steps_work hns write drop-root write

other_users_need_leave() {
	local as_nobody=(emulated setpriv --reuid=65534 --regid=65534 --clear-groups "$application" write)
	start_daemon --nic mlx5
	exits 1 "${as_nobody[@]}"
	contains "$output" 'user 65534 may not reach the daemon.*--allow-user 65534'
	start_daemon --nic mlx5 --allow-user 1
	exits 1 "${as_nobody[@]}"
	contains "$output" 'refuses user 65534; add --allow-user 65534'
	start_daemon --nic mlx5 --allow-user 65534
	exits 0 "${as_nobody[@]}"
}
check 'another user gets in only with --allow-user' as_root other_users_need_leave
finish
