#!/bin/bash
# `rnicemu vm` itself. It fetches QEMU and the default kernel, unless they are in the cache.
# shellcheck disable=SC2016 # the guest's shell expands these
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

patience=${TEST_PATIENCE:-300}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rnicemu
# For the checks that are not about the drivers, which take seconds to load.
no_drivers=(--append modprobe.blacklist=mlx5_core)

vm() {
	timeout -k 5 "$patience" rnicemu vm "$@"
}

# Each guest has a ConnectX-6 with the limits of a file and of a key, and a ConnectX-4.
nics_are_ready() {
	local pair
	rnicemu run --nic connectx6,max_sge=8,max_qp=1024,max_msg_sz=1M ibv_devinfo -v >saved
	exits 0 vm --guests 2 --nic like=saved,max_cq=4096 --nic connectx4 -- sh -c 'set -e
		/run/rnicemu/busybox ping -c 1 192.0.2.$((3 - RNICEMU_GUEST))
		[ $RNICEMU_GUEST = 2 ] || { ibv_devinfo -v -d mlx5_0 && ibv_devinfo -d mlx5_1; }'
	contains "$output" 'from 192.0.2.1'
	contains "$output" 'from 192.0.2.2'
	for pair in vendor_part_id=4123 max_sge=8 max_qp=1024 max_msg_sz=0x100000 max_cq=4096 \
		'state=PORT_ACTIVE .4.' 'GID\[  3\]=::ffff:192.0.2.1, RoCE v2' vendor_part_id=4115; do
		contains "$output" "^\s*${pair%%=*}:\s+${pair#*=}\$"
	done
	lacks "$output" '^rnicemu: '
}
check 'when COMMAND starts, two guests are up with the NICs that were asked for' nics_are_ready

command_is_passed_through() {
	local status=0 words=('a  b' "it's" '"$x"' '' $'line\nbreak' '*')
	mkdir 'a, "folder"' && cd 'a, "folder"'
	head -c 3M /dev/urandom >input
	WORD='x = y' vm "${no_drivers[@]}" -- bash -c 'cat; touch made; sleep 1000 &
		printf "[%s]" "$@" "$PWD" "$WORD" "$RNICEMU_GUEST" "$UID" >/dev/stderr; exit 42' - \
		"${words[@]}" <input >out 2>err || status=$?
	equal "$(<err)" "$(printf '[%s]' "${words[@]}" "$PWD" 'x = y' 1 0)"
	equal $status 42
	cmp input out
	[[ ! -e made ]]
}
check 'arguments, environment, folder, streams and status pass unchanged' command_is_passed_through

shell_has_a_terminal() {
	local status=0
	need script
	mkfifo keys
	exec 3<>keys
	timeout "$patience" script -qefc "rnicemu vm ${no_drivers[*]}" /dev/null <keys >screen &
	wait_until grep -q guest1 screen
	echo 'tty; exit 7' >&3
	wait $! || status=$?
	equal $status 7
	contains "$(<screen)" /dev/pts/0
}
check 'with no COMMAND there is a shell, on a terminal' shell_has_a_terminal

first_failure_wins() {
	exits 127 vm "${no_drivers[@]}" --guests 2 -- sh -c '[ $RNICEMU_GUEST = 1 ] && sleep 1000; nope'
	contains "$output" 'stopping guest 1, since guest 2 has failed'
}
check 'the first guest to fail gives the status, and ends the others' first_failure_wins

# kernel_fails PATTERN SCRIPT
kernel_fails() {
	exits 125 vm "${no_drivers[@]}" -- sh -c "$2"
	contains "$output" "$1"
}
check 'a panic is reported with its trace' kernel_fails sysrq_handle_crash 'echo c >/proc/sysrq-trigger'
check 'a warning fails a COMMAND that succeeds' kernel_fails 'WARNING: CPU' \
	'echo "<4>WARNING: CPU: 0 PID: 1 at nowhere.c:1" >/dev/kmsg'
check 'a warning counts though the console is silent' kernel_fails 'reported a bug' \
	'echo 512 >/proc/sys/kernel/tainted'
check 'a reboot is reported' kernel_fails 'stopped or rebooted' 'echo b >/proc/sysrq-trigger'

# Leaves the pids of rnicemu and of its children in $pid and $children.
start_idle_guest() {
	rnicemu vm "${no_drivers[@]}" "$@" -- sh -c 'echo up; sleep 1000' >out 2>err &
	pid=$!
	wait_until grep -q up out
	children=$(pgrep -P $pid)
}

hang_is_reported() {
	local status=0
	start_idle_guest
	kill -STOP "$(pgrep -n -P $pid)"
	wait $pid || status=$?
	equal $status 125
	contains "$(<err)" 'guest 1 hung'
}
check 'a guest that stops answering has hung' hang_is_reported

nothing_outlives_it() {
	local child
	own_runtime_folder
	export RNICEMU_SOCKET=$scratch/runtime/socket
	start_idle_guest --nic connectx4
	contains "$(rnicemu show nics)" 'mlx5_0 +connectx4'
	equal "$(wc -w <<<"$children")" 2
	kill -KILL $pid
	for child in $children; do
		wait_until gone "$child"
	done
	nothing_is_left
}
check 'show reaches its daemon, and nothing outlives a SIGKILL' nothing_outlives_it

# The stock kernel stands in for one that was built here, and a copy of a module for a rebuilt one.
own_kernel_boots() {
	local modules=("$cache"/linux-trixie/lib/modules/*)
	[[ -d ${modules[0]} ]] || skip 'the kernel of trixie is not in the cache'
	mkdir -p 'my tree'/arch/x86/boot rebuilt
	cp "$cache/linux-trixie/vmlinuz" 'my tree/arch/x86/boot/bzImage'
	cp -r "${modules[0]}"/{modules.{order,builtin*},kernel/{fs/{9p,netfs,overlayfs},net/9p}} 'my tree'
	find "${modules[0]}" \( -name 'virtio*.ko' -o -name dummy.ko \) -exec cp -t 'my tree' {} +
	cp 'my tree/dummy.ko' rebuilt
	exits 0 vm "${no_drivers[@]}" --kernel 'my tree' --modules rebuilt -- \
		sh -c 'modprobe dummy && realpath "$(modinfo -n dummy)"'
	equal "$output" "$PWD/rebuilt/dummy.ko"
}
check 'a build tree boots, with rebuilt modules over its own' own_kernel_boots

installation_boots() {
	MAKEFLAGS='' make -s -C "$build" install DESTDIR="$scratch/my tools"
	PATH=$(dirname "$(find "$scratch/my tools" -type f -path '*/bin/rnicemu')"):$PATH
	exits 127 vm "${no_drivers[@]}" -- no-such-program
	equal "$output" "rnicemu: cannot run 'no-such-program': No such file or directory"
}
check 'a moved installation boots a guest' installation_boots

finish
