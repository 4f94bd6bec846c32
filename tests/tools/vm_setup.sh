#!/bin/bash
# What `rnicemu vm` and pci= say before any guest boots.
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

# refused STATUS PATTERN ARGUMENT...: with an empty cache, and an archive that has nothing.
refused() {
	own_runtime_folder
	mkdir tmp
	exits "$1" env XDG_CACHE_HOME="$scratch/cache" TMPDIR="$scratch/tmp" \
		RNICEMU_DEBIAN_MIRROR="file:$scratch/no-archive" rnicemu "${@:3}"
	contains "$output" "$2"
	nothing_is_left
	equal "$(find tmp cache -mindepth 2 2>/dev/null)$(ls tmp)" ''
}
check 'no guests is a usage error' refused 2 'from 1 to 16' vm --guests 0 true
check 'too many NICs is a usage error' refused 2 'more NICs than the 16' \
	vm --guests 9 --nic mlx5 --nic mlx5 true
check 'vm refuses hns with the reason' refused 2 'HIP09.*PCI' vm --nic hip09 true
check 'pci= refuses hns with the reason' refused 2 'HIP08.*PCI' daemon --nic hns,pci=nic
check 'pci= refuses send WQEs too short for mlx5e' refused 1 'max_send_wqe is 512.*needs 1024' \
	daemon --nic mlx5,max_send_wqe=512,pci=nic
check 'a missing kernel is named' refused 125 'no/where: there is no such' vm --kernel no/where true
check 'a folder that is no build tree is named' refused 125 'no arch/x86/boot/bzImage' \
	vm --kernel . true
check 'a file that is no kernel is named' refused 125 'not a bzImage' vm --kernel /bin/sh true
check 'a missing --modules is named' refused 125 'nowhere: there is no such folder' \
	vm --modules nowhere true
check 'a failed fetch says what to do, and caches nothing' refused 125 'cannot fetch .*; ' vm true

finish
