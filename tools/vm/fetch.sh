# shellcheck shell=bash
# For prepare.sh: unpacks packages of Debian's signed archive into the cache, as an ordinary user.
# It uses that script's $cache, $busybox and helpers, and that script removes $partial at its end.
# shellcheck disable=SC2154

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
# vfio-user-pci came with QEMU 10.1, which is newer than that of Debian 13 itself.
tool_suites=(trixie trixie-backports)

# Prints the archive that this machine's own release comes from.
debian_mirror() {
	local release

	if [[ ${RNICEMU_DEBIAN_MIRROR-} ]]; then
		echo "$RNICEMU_DEBIAN_MIRROR"
		return
	fi
	release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	grep -qx ID=debian /etc/os-release || return 0
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
		awk -v release="^($release|(old)*stable|testing|unstable|sid)\$" \
			'$1 ~ release && $2 == "main" && $3 !~ /^cdrom:/ && !found++ { print $3 }'
}

# private_apt PROGRAM ARGUMENT...: apt with its own sources and state, and nothing installed.
private_apt() {
	APT_CONFIG=$partial/apt/apt.conf "$@"
}

# This machine's settings hold its proxy, but also hooks that are meant for its own packages.
write_apt_config() {
	local apt=$partial/apt

	echo "Dir::Etc::Parts \"$apt/none\"; Dir::Etc::Main \"$apt/none/none\";"
	apt-config dump | grep -E '^Acquire::(https?|ftp|Retries|ForceIPv[46])\b' || true
	cat <<-END
		Dir::Etc::SourceList "$apt/sources.list"; Dir::Etc::SourceParts "$apt/none";
		Dir::Etc::Preferences "$apt/none/none"; Dir::Etc::PreferencesParts "$apt/none";
		Dir::State "$apt"; Dir::State::status "$apt/status"; Dir::Cache "$apt";
		APT::Architecture "amd64"; APT::Architectures { "amd64"; };
		APT::Install-Recommends "false"; APT::Sandbox::User "$(id -un 2>/dev/null)";
		Acquire::Languages "none";
	END
}

# use_suites SUITE...: reads their package lists.
use_suites() {
	local mirror suite

	if ! command -v apt-get >/dev/null || [[ ! -r $keyring ]]; then
		say "fetching needs apt and the package debian-archive-keyring"
		return 1
	fi
	mirror=$(debian_mirror)
	if [[ ! $mirror ]]; then
		say "apt's sources name no Debian archive; set RNICEMU_DEBIAN_MIRROR to the URL of one"
		return 1
	fi
	mkdir -p "$partial"/apt/{none,lists/partial,archives/partial} &&
		touch "$partial/apt/status" && write_apt_config >"$partial/apt/apt.conf" || return
	for suite; do
		echo "deb [signed-by=$keyring] $mirror $suite main"
	done >"$partial/apt/sources.list"
	private_apt apt-get update --error-on=any
}

# unpack FOLDER: empties apt's folder of downloads into it.
unpack() {
	local package

	say "unpacking"
	for package in "$partial"/apt/archives/*.deb; do
		dpkg-deb --extract "$package" "$1" && rm "$package" || return
	done
	rm -rf "$1"/usr/share/{doc,locale,man}
}

# download_tool FOLDER PACKAGE: with all the libraries that it needs, down to the loader.
download_tool() {
	use_suites "${tool_suites[@]}" &&
		private_apt apt-get install --yes --download-only -t "${tool_suites[-1]}" "$2" |
		sed -un '/^\(Need to get\|Get:\|Fetched\)/p' && unpack "$1"
}

# extract_vmlinux BZIMAGE TO: QEMU starts this directly, where the guest would spend seconds on
# decompressing itself. The payload ends with four bytes of its size.
extract_vmlinux() {
	local start size packed=$partial/payload.xz

	start=$((($(image_field "$1" 0x1f1 1) + 1) * 512 + $(image_field "$1" 0x248 4)))
	size=$(($(image_field "$1" 0x24c 4) - 4))
	(($(image_field "$1" $start 4) != 0xfd2fb528)) || packed=$partial/payload.zst
	dd if="$1" of="$packed" iflag=skip_bytes,count_bytes skip=$start count=$size bs=1M status=none &&
		/usr/lib/apt/apt-helper cat-file "$packed" >"$2"
}

# download_kernel FOLDER SUITE: leaves FOLDER/vmlinuz, perhaps FOLDER/vmlinux, and
# FOLDER/lib/modules/RELEASE.
download_kernel() {
	local tree=$partial/unpacked packages release modules

	use_suites "$2" || return
	# The metapackage leads to one package of a release, or in newer suites to several.
	packages=$(private_apt apt-cache depends --recurse --important linux-image-amd64 |
		grep -E '^linux-(image|base|binary|modules)-[0-9].*-amd64$') || return
	release=$(cut -d- -f3- <<<"$packages" | sort -V | tail -n 1)
	mapfile -t packages < <(grep -F -- "-$release" <<<"$packages")
	(cd "$partial/apt/archives" && private_apt apt-get download "${packages[@]}") &&
		unpack "$tree" && mkdir -p "$1/lib/modules" || return
	modules=$(find "$tree" -type d -path "*/lib/modules/$release")
	find "$tree" -type f -name 'vmlinuz*' -exec mv {} "$1/vmlinuz" \; &&
		mv "$modules" "$1/lib/modules" || return
	if grep -rqx CONFIG_PVH=y --include='config*' "$tree" "$1"; then
		extract_vmlinux "$1/vmlinuz" "$1/vmlinux" || return
	fi
	# Without KVM, a guest would spend seconds of each boot on decompressing its drivers.
	find "$1" -name '*.ko.xz' -print0 | xargs -0 -r -n 200 -P "$(nproc)" "$busybox" unxz &&
		run_kmod depmod -C /dev/null -b "$1" "$release"
}

# fetch NAME WHAT ADVICE DOWNLOADER ARGUMENT: makes sure of $cache/NAME, which is whole or absent.
fetch() {
	local name=$1 what=$2 advice=$3 lock

	[[ ! -d $cache/$name ]] || return 0
	if ! mkdir -p "$cache" || [[ ! -w $cache ]]; then
		die "cannot keep $what in $cache; set XDG_CACHE_HOME to a folder that you can write to"
	fi
	exec {lock}<"$cache"
	if ! flock --nonblock "$lock"; then
		say "waiting for another rnicemu, which is filling $cache"
		flock "$lock"
	fi
	if [[ ! -d $cache/$name ]]; then
		say "fetching $what from Debian's archive into $cache/$name; this happens once"
		# /tmp may be small, and a rename is atomic only within a file system.
		partial=$cache/partial
		rm -rf "$partial"
		"$4" "$partial/new" "$5" >&2 || die "cannot fetch $what; $advice"
		mv -T "$partial/new" "$cache/$name"
		rm -rf "$partial"
		partial=''
	fi
	exec {lock}<&-
}
