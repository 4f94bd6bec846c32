# shellcheck shell=bash
# For demo.sh, test.sh and CI: installs Debian or Ubuntu packages, builds, and counts test results.

# shellcheck disable=SC2034 # each script picks the lists that it needs
{
	build_packages=(gcc libc6-dev make autoconf automake libtool pkg-config
		libevent-dev libisal-dev libjansson-dev libpcap-dev
		libibverbs-dev librdmacm-dev ibverbs-providers)
	demo_packages=(perftest)
	test_packages=(check perftest ibverbs-utils rdmacm-utils iproute2 jq procps python3 tshark
		util-linux bsdutils gdb valgrind libtcmalloc-minimal4 libjemalloc2 bash-completion busybox)
}

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${BUILD_DIR:-$top/build}")

die() {
	echo "$0: $*" >&2
	exit 1
}

# Prints the names that are neither installed nor provided by something installed.
missing_packages() {
	dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides}\n' |
		sed -n 's/^installed //p' | tr -s ', ' '\n' | LC_ALL=C sort -u |
		LC_ALL=C comm -13 - <(printf '%s\n' "$@" | LC_ALL=C sort -u)
}

# Needs root or sudo only if something is missing.
install_packages() {
	local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)

	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian or Ubuntu, so install the equivalents of: $*" >&2
		return
	fi
	mapfile -t missing < <(missing_packages "$@")
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}"
	if ((EUID != 0)); then
		{ command -v sudo >/dev/null && sudo true; } ||
			die "packages are missing; as root, run: apt-get install ${missing[*]}"
		apt=(sudo "${apt[@]}")
	fi
	"${apt[@]}" update || echo "Going on with the package lists as they are" >&2
	"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
		die "cannot install ${missing[*]}"
}

# build_tree [CONFIGURE_OPTION]...: builds in $build, which BUILD_DIR names.
build_tree() {
	local log

	echo "Building in $build"
	{ mkdir -p "$build" && [[ -w $build ]]; } ||
		die "cannot write to $build; set BUILD_DIR to another folder"
	[[ -x $top/configure ]] || log=$(autoreconf --install "$top" 2>&1) || die "$log"
	if (($#)) || [[ ! -f $build/Makefile ]]; then
		# By a relative path, since make cannot name a source whose path has a space.
		(cd "$build" && "$(realpath --relative-to=. "$top")/configure" --quiet "$@") ||
			die "configure failed"
	fi
	make -s -C "$build" -j"$(nproc)" || die "the build failed"
}

# count_results KINDS: how many TAP results under $build are of these kinds, as in 'PASS|XFAIL'.
count_results() {
	find "$build" -name '*.trs' -exec cat {} + | grep -Ec "^:test-result: ($1)\$" || true
}

# run_tests MAKE_ARGUMENT...: ends with the line "N passed, N failed".
run_tests() {
	local status=0 failed

	find "$build" -name '*.trs' -delete
	make -s -C "$build" -j"$(nproc)" VERBOSE=1 "$@" || status=1
	failed=$(count_results 'FAIL|XPASS|ERROR')
	echo "Skipped: $(count_results SKIP)"
	echo "$(count_results 'PASS|XFAIL') passed, $((failed ? failed : status)) failed"
	return "$status"
}
