#!/bin/bash
# Usage: prepare.sh KERNEL MODULES AGENT INITRAMFS
# For `rnicemu vm`: finds or fetches QEMU and the kernel, and writes an initramfs to the file
# INITRAMFS. KERNEL is the value of --kernel, MODULES that of --modules or empty, and AGENT the
# program that runs COMMAND in the guest. Prints the start of QEMU's command line, with a NUL after
# each word.
set -eu -o pipefail
shopt -s nullglob

say() {
	printf 'rnicemu: %s\n' "$*" >&2
}

die() {
	say "$@"
	exit 1
}

here=$(dirname "$0")
cache=$(realpath -m "${XDG_CACHE_HOME:-${HOME:-/nonexistent}/.cache}/rnicemu")
PATH=$PATH:/usr/sbin:/sbin
partial=''
work=$(mktemp -d --tmpdir rnicemu-vm.XXXXXX)
root=$(realpath "$work")/root

# This shell leads a process group of its own, and a signal to it alone must end a download too.
clean_up() {
	trap '' TERM
	kill -TERM -- -$$ 2>/dev/null || true
	rm -rf "$work" ${partial:+"$partial"}
}
trap clean_up EXIT

# shellcheck source=tools/vm/fetch.sh
. "$here/fetch.sh"

# Sets $loader to the words that run a program of this fetched tool, with its own libraries.
set_loader() {
	local libraries=$cache/$1/usr/lib/x86_64-linux-gnu

	loader=("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries")
}

# The initramfs has no libraries, so only a static one will do.
find_busybox() {
	busybox=$(command -v busybox) && ! ldd "$busybox" &>/dev/null && return
	fetch busybox busybox "install a static busybox" download_tool busybox-static
	busybox=$cache/busybox/usr/bin/busybox
}

find_kmod() {
	kmod_fetched=false
	! command -v depmod >/dev/null || return 0
	fetch kmod kmod "install kmod" download_tool kmod
	kmod_fetched=true
}

# run_kmod TOOL ARGUMENT...
run_kmod() {
	if $kmod_fetched; then
		set_loader kmod
		"${loader[@]}" --argv0 "$1" "$cache/kmod/usr/bin/kmod" "${@:2}"
	else
		"$@"
	fi
}

find_qemu() {
	local tree=$cache/qemu

	qemu=(qemu-system-x86_64)
	[[ $("${qemu[@]}" -device help 2>&1) != *'"vfio-user-pci"'* ]] || return 0
	fetch qemu QEMU "install QEMU 10.1 or later, with qemu-system-x86_64 in PATH" \
		download_tool qemu-system-x86
	set_loader qemu
	qemu=(env "QEMU_MODULE_DIR=$tree/usr/lib/x86_64-linux-gnu/qemu" "${loader[@]}"
		"$tree/usr/bin/qemu-system-x86_64" -L "$tree/usr/share/qemu" -L "$tree/usr/share/seabios")
}

# image_field BZIMAGE OFFSET SIZE: prints a number of its header, as the boot protocol places them.
image_field() {
	od -An -tu"$3" -j $(($2)) -N "$3" "$1"
}

# Prints the release that a bzImage names in its header.
image_release() {
	local offset

	[[ $(dd if="$1" bs=1 skip=$((0x202)) count=4 status=none | tr -d '\0') == HdrS ]] ||
		die "--kernel $1: this is not a bzImage, such as arch/x86/boot/bzImage or /boot/vmlinuz-*"
	offset=$(image_field "$1" 0x20e 2)
	dd if="$1" bs=1 skip=$((offset + 0x200)) count=65 status=none | tr '\0' ' ' | cut -d' ' -f1
}

# Each use_ function sets $image, and fills $modules with links to files of this machine.
use_image() {
	image=$(realpath -- "$1")
	[[ -r $image ]] || die "--kernel $1: cannot read it"
	release=$(image_release "$image")
	[[ $release =~ ^[0-9][^/]*$ ]] || die "--kernel $1: its header names no release"
	modules=$root/lib/modules/$release
	mkdir -p "$modules"
}

# The modules of an image are beside it, beside its boot/, or installed on this machine.
use_installed_modules() {
	local prefix

	for prefix in "${image%/*}"{,/..,/../usr} ''; do
		[[ -d $prefix/lib/modules/$release ]] || continue
		find "$(realpath "$prefix/lib/modules/$release")" -mindepth 1 -maxdepth 1 \
			-exec ln -s -t "$modules" {} +
		return
	done
}

use_build_tree() {
	local tree

	tree=$(realpath -- "$1")
	[[ -f $tree/arch/x86/boot/bzImage ]] ||
		die "--kernel $1: there is no arch/x86/boot/bzImage in that folder; build the kernel first"
	use_image "$tree/arch/x86/boot/bzImage"
	ln -s "$tree"/modules.{order,builtin,builtin.modinfo} "$modules"
	link_modules "$tree" "$modules/kernel"
}

# link_modules FROM TO
link_modules() {
	mkdir -p "$2"
	find "$1" -type f -regex '.*\.ko\(\.xz\|\.zst\)?' -exec ln -sf -t "$2" {} +
}

use_suite() {
	fetch "linux-$1" "the kernel of $1" \
		"--kernel takes a Debian suite such as trixie, a build tree or a bzImage" \
		download_kernel "$1"
	use_image "$cache/linux-$1/vmlinuz"
	use_installed_modules
	[[ ! -f $cache/linux-$1/vmlinux ]] || image=$cache/linux-$1/vmlinux
}

# Leaves $image empty for a suite. It comes first, so that a mistake costs no download.
find_local_kernel() {
	image=''
	if [[ -d $1 ]]; then
		use_build_tree "$1"
	elif [[ -e $1 ]]; then
		use_image "$1"
		use_installed_modules
	elif [[ ! $1 =~ ^[a-z]+(-[a-z]+)*$ ]]; then
		die "--kernel $1: there is no such file or folder, and it is not the name of a suite"
	fi
}

# depmod prefers what is in updates/.
add_rebuilt_modules() {
	local folder file built_for

	folder=$(realpath -- "$1")
	rm -f "$modules/updates" "$modules"/modules.{dep,alias,symbols,softdep,weakdep,devname}* \
		"$modules"/modules.builtin*.bin
	link_modules "$folder" "$modules/updates"
	set -- "$modules"/updates/*
	(($#)) || die "--modules $folder: there is no .ko file in that folder"
	for file; do
		built_for=$(run_kmod modinfo -F vermagic "$file") || die "--modules: cannot read $file"
		[[ ${built_for%% *} == "$release" ]] ||
			die "--modules: ${file##*/} was built for ${built_for%% *}, but the kernel is $release"
	done
}

# pack_modules GROUP MODULE...: copies them and what they need, and lists them in loading order.
# One that has no file may be built in, so it is left to the guest to miss it.
pack_modules() {
	local group=$1 verb file name
	shift

	touch "$root/boot/$group"
	while read -r verb file; do
		[[ $verb == insmod ]] || continue
		name=${file##*/}
		name=${name%%.ko*}
		[[ ! -e $root/boot/$name.ko ]] || continue
		case $file in
		*.xz) "$busybox" xzcat "$file" ;;
		*.zst) zstd -dcq <"$file" ;;
		*) cat "$file" ;;
		esac >"$root/boot/$name.ko"
		echo "$name" >>"$root/boot/$group"
	done < <(run_kmod modprobe -C /dev/null -d "$root" -S "$release" -qa --show-depends "$@")
}

# The guest gets the fetched kmod too, for COMMAND and for modules that the kernel asks for.
pack_kmod() {
	local tool

	set_loader kmod
	for tool in modprobe insmod rmmod lsmod modinfo depmod; do
		printf '#!/bin/bash\nexec %s --argv0 %s %q "$@"\n' "${loader[*]@Q}" "$tool" \
			"$cache/kmod/usr/bin/kmod" >"$root/rnicemu/bin/$tool"
		chmod +x "$root/rnicemu/bin/$tool"
	done
}

# pack_initramfs AGENT FILE
pack_initramfs() {
	mkdir -p "$root"/{boot,rnicemu/bin}
	pack_modules root virtio_pci virtio_console 9pnet_virtio 9p overlay
	pack_modules drivers mlx5_core mlx5_ib ib_uverbs rdma_ucm ib_umad
	! $kmod_fetched || pack_kmod
	install "$here/init.sh" "$root/init"
	install "$busybox" "$root/busybox"
	install "$1" "$root/rnicemu/agent"
	(cd "$root" && find . | "$busybox" cpio -o -H newc -R 0:0 2>/dev/null) >"$2" ||
		die "cannot make the guest's initramfs with $busybox"
}

# On some nested hosts KVM accepts a guest and never runs it. With no root file system, a kernel
# that does run panics at once, which ends QEMU. The answer holds until this machine reboots.
kvm_works() {
	local memo boot verdict=no

	[[ -r /dev/kvm && -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo || return
	memo=$cache/kvm boot=$(</proc/sys/kernel/random/boot_id)
	if [[ -r $memo && $(<"$memo") == "$boot "* ]]; then
		[[ $(<"$memo") == *yes ]]
		return
	fi
	if [[ $(timeout --foreground -s KILL 10 "${qemu[@]}" -accel kvm -cpu max -M q35 -m 512 \
		-nodefaults -display none -no-reboot -serial stdio -kernel "$image" \
		-append 'console=ttyS0 quiet panic=-1' 2>&1 </dev/null) == *'Unable to mount root'* ]]; then
		verdict=yes
	fi
	{ mkdir -p "$cache" && echo "$boot $verdict" >"$memo"; } 2>/dev/null
	[[ $verdict == yes ]]
}

main() {
	[[ $(uname -m) == x86_64 ]] ||
		die "a guest runs this machine's programs on an x86-64 kernel, but this is $(uname -m)"
	[[ ! $2 || -d $2 ]] || die "--modules $2: there is no such folder"
	find_local_kernel "$1"
	find_busybox
	find_kmod
	[[ $image ]] || use_suite "$1"
	[[ ! $2 ]] || add_rebuilt_modules "$2"
	[[ -e $modules/modules.dep.bin ]] || run_kmod depmod -C /dev/null -b "$root" "$release"
	find_qemu
	pack_initramfs "$3" "$4"
	if kvm_works; then
		qemu+=(-accel kvm -cpu max)
	else
		# Five levels of page tables only make each emulated TLB miss dearer.
		qemu+=(-accel tcg -cpu 'max,la57=off')
	fi
	printf '%s\0' "${qemu[@]}" -kernel "$image"
}

main "$@"
