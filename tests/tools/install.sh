#!/bin/bash
# An installation works wherever it is put.
# shellcheck disable=SC2016 # an inner shell expands these
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

install_into() {
	local bin
	MAKEFLAGS='' make -s -C "$build" install DESTDIR="$scratch/$1"
	bin=$(dirname "$(find "$scratch/$1" -type f -path '*/bin/rnicemu')")
	PATH=$bin:$PATH
	installed=$bin/rnicemu
}

moved_installation_works() {
	local port unit
	install_into "$1"
	start_daemon --nic mlx5 --nic hns
	contains "$(emulated sh -c 'cat /proc/$$/maps')" "$scratch/$1/.*/librnicemu-preload.so"
	port=$(free_port)
	run_pair "$port" ib_write_bw -F -n 50 -d hns_0 -p "$port" -- \
		ib_write_bw -F -n 50 -d mlx5_0 -p "$port" 127.0.0.1
	contains "$client_output" '^ 65536 +50 '

	contains "$(rnicemu regress --list)" .
	contains "$(rnicemu regress --kernel trixie --list)" nvme/

	unit=$(find "$1" -name rnicemu.service)
	contains "$(<"$unit")" "^ExecStart=\"${installed#"$scratch/$1"}\" daemon --detach"
	[[ -n $(find "$1" -name rnicemu.1) ]]
}
check 'an installation under a path with spaces runs perftest' moved_installation_works "my tools"

unloadable_path_is_refused() {
	install_into a:b
	exits 1 "$installed" run --nic hns true
	contains "$output" "cannot preload .*a:b"
}
check 'a path that the loader cannot take is refused' unloadable_path_is_refused

uninstall_leaves_no_file() {
	install_into root
	MAKEFLAGS='' make -s -C "$build" uninstall DESTDIR="$scratch/root"
	equal "$(find root ! -type d)" ''
}
check 'make uninstall leaves no file' uninstall_leaves_no_file

finish
