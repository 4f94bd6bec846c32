#!/bin/bash
# tools/setup.sh, with stand-ins for dpkg-query, apt-get and sudo.
# shellcheck disable=SC2016 # the stand-ins expand these
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

setup=$(realpath "$(dirname "$0")/../../tools/setup.sh")

stand_in() {
	mkdir -p bin
	printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
	chmod +x "bin/$1"
}

# with_setup STATUS FUNCTION...
with_setup() {
	PATH=$scratch/bin:$PATH BUILD_DIR=$scratch/build \
		exits "$1" bash -euo pipefail -c '. "$0"; "$@"' "$setup" "${@:2}"
}

fake_system() {
	stand_in dpkg-query 'printf "%s\n" "installed make " "config-files jq " \
		"installed pkgconf pkg-config (= 1.8), other" "installed gcc-12 "'
	stand_in apt-get 'echo "apt-get $*" >>calls'
	stand_in sudo 'echo sudo >>calls; exec "$@"'
}

nothing_missing_needs_no_root() {
	fake_system
	with_setup 0 install_packages make pkg-config
	[[ ! -e calls ]]
}
check 'with nothing missing, neither sudo nor apt-get runs' nothing_missing_needs_no_root

only_missing_packages_are_installed() {
	fake_system
	with_setup 0 install_packages make jq gcc jq
	contains "$(<calls)" '^apt-get .* update$'
	contains "$(<calls)" '^apt-get .* install .*recommends gcc jq$'
	if ((EUID)); then contains "$(<calls)" ^sudo; else lacks "$(<calls)" ^sudo; fi
}
check 'missing packages are installed, through sudo unless root' only_missing_packages_are_installed

failed_install_names_the_packages() {
	fake_system
	stand_in sudo 'exit 1'
	stand_in apt-get 'exit 100'
	with_setup 1 install_packages make jq
	contains "$output" 'install jq$'
}
check 'an installation that fails names the packages' failed_install_names_the_packages

# results_are_summed STATUS LAST_LINE RESULT...
results_are_summed() {
	mkdir build
	echo ':test-result: FAIL' >build/stale.trs
	printf 'check:\n\t@printf ":test-result: %%s\\n" %s >a.trs; exit %d\n' "${*:3}" "$1" \
		>build/Makefile
	MAKEFLAGS='' with_setup "$1" run_tests check
	equal "$(tail -n 1 <<<"$output")" "$2"
}
check 'passes are counted, and old results are not' results_are_summed 0 '2 passed, 0 failed' \
	PASS SKIP PASS
check 'errors count as failures' results_are_summed 1 '1 passed, 2 failed' PASS FAIL ERROR
check 'a make that fails with no result is a failure' results_are_summed 1 '0 passed, 1 failed'

finish
