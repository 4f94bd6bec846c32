#!/bin/bash
# The README's commands that boot a guest print what it shows.
# shellcheck source=tests/support/pages.sh
. "$(dirname "$0")/../support/pages.sh"

patience=${TEST_PATIENCE:-600}

guests_are_as_shown() {
	[[ $(uname -m) == x86_64 ]] || skip 'guests need an x86-64 machine'
	page_is_true README.md boots_a_guest
}
check 'each command of README.md that boots a guest prints the lines that follow it' guests_are_as_shown

finish
