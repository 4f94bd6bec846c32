#!/bin/bash
# The tarball of `make dist` gives a Debian package that works.
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

source_tree=$(realpath "$(dirname "$0")/../..")
version=$(rnicemu --version | cut -d' ' -f2)
unpacked=$tap_root/rnicemu-$version
root=$tap_root/root
unset MAKEFLAGS

sources_in() {
	(cd "$1" && find docs emu examples hw pci tests tools util verbs wire -type f \
		! -name '*~' ! -name '*.pyc' | sort)
}

tarball_is_whole() {
	make -s -C "$build" dist
	tar -C "$tap_root" -xf "$build/rnicemu-$version.tar.gz"
	diff <(sources_in "$source_tree") <(sources_in "$unpacked")
}
check 'the tarball has every source, test and page' tarball_is_whole

package_builds() {
	need dpkg-buildpackage dh
	(cd "$unpacked" && DEB_BUILD_OPTIONS="noopt nostrip parallel=$(nproc)" DEB_CFLAGS_STRIP=-g \
		dpkg-buildpackage -b -us -uc)
	dpkg-deb --extract "$tap_root/rnicemu_${version}_"*.deb "$root"
	ls "$root"/usr/share/{man/man1/rnicemu.1.gz,bash-completion/completions/rnicemu,doc/rnicemu/CHANGELOG.md}
}
check "dpkg-buildpackage gives a package of the program's version" package_builds

package_works() {
	local port
	need dpkg-buildpackage dh
	PATH=$root/usr/bin:$PATH
	start_daemon --nic mlx5 --nic hns
	contains "$(emulated cat /proc/self/maps)" "$root/usr/lib/.*/librnicemu-preload.so"
	port=$(free_port)
	run_pair "$port" ib_write_bw -F -n 50 -d hns_0 -p "$port" -- \
		ib_write_bw -F -n 50 -d mlx5_0 -p "$port" 127.0.0.1
	contains "$client_output" '^ 65536 +50 '
	exits 0 rnicemu regress --nic mlx5 --filter sges/rc/post/read
}
check 'its files run perftest and regress' package_works

finish
