#!/bin/bash
# The commands that boot a guest print what the README and the guides show.
# shellcheck source=tests/support/pages.sh
. "$(dirname "$0")/../support/pages.sh"

patience=${TEST_PATIENCE:-600}

guests_are_as_shown() {
	[[ $(uname -m) == x86_64 ]] || skip 'guests need an x86-64 machine'
	page_is_true "$1" boots_a_guest
}

for page in README.md docs/vm.md; do
	check "each command of $page that boots a guest prints the lines that follow it" guests_are_as_shown $page
done

finish
