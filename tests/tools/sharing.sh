#!/bin/bash
# Commands in several terminals find one daemon, or are told why they do not.
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

# start_waiter NAME OPTION...: a run that lasts until the check ends.
start_waiter() {
	rnicemu run "${@:2}" sh -c "touch $1; exec sleep $patience" &
	wait_until test -e "$1"
}

options_are_shared() {
	local port pingpong
	own_runtime_folder
	port=$(free_port)
	pingpong=(rnicemu run --share --nic hip09 ibv_rc_pingpong -g 3 -p "$port" -n 10)
	"${pingpong[@]}" >server.out &
	wait_until listening "$port"
	exits 125 rnicemu run --share --nic hip08 true
	contains "$output" 'already running with --nic hip09; give the same or none'
	contains "$(rnicemu run ibv_devices)" hns_0
	exits 0 "${pingpong[@]}" localhost
	wait $!
	rnicemu stop
}
check '--share gives two runs the same NICs' options_are_shared

sharing_is_suggested() {
	need script
	own_runtime_folder
	start_waiter server --nic hip09
	exits 1 script -qec 'rnicemu run --nic hip09 false' /dev/null
	contains "$output" 'add --share to both'
	exits 1 script -qec 'rnicemu run --nic hip08 false' /dev/null
	equal "$output" ''
}
check 'a run that fails beside one with the same options hears of --share' sharing_is_suggested

private_daemons_are_found() {
	own_runtime_folder
	start_waiter first --nic hip09
	exits 0 rnicemu show nics
	contains "$output" '^hns_0 +hip09'
	exits 1 rnicemu stop
	start_waiter second --nic mlx5 --strict
	exits 1 rnicemu show nics
	contains "$output" '^  RNICEMU_SOCKET=.*: --nic hip09$'
	contains "$output" '^  RNICEMU_SOCKET=.*: --nic mlx5 --strict$'
}
check 'show finds the only private daemon, or lists them' private_daemons_are_found

out_of_reach_is_said() {
	own_runtime_folder
	echo 'int main(void) { return 0; }' | gcc -x c -static -o static - || skip 'gcc cannot link statically'
	exits 0 rnicemu run --nic mlx5 ./static
	contains "$output" 'static is linked statically.*link it dynamically'
	[[ $EUID != 0 && -u $(command -v mount) ]] || return 0
	exits 0 rnicemu run --nic mlx5 mount --version
	contains "$output" 'mount gains privileges.*sudo rnicemu run'
}
check 'run says when its command cannot take the preload' out_of_reach_is_said
finish
