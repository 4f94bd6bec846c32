#!/bin/bash
# The commands of the README and the guides print what the pages show. guides_vm.sh has those that
# boot a guest, and guides_clients.sh those that need other programs.
# shellcheck source=tests/support/pages.sh
. "$(dirname "$0")/../support/pages.sh"

# tools/test.sh is what runs this script.
runs_here() {
	[[ $1 != tools/test.sh ]] && ! boots_a_guest "$1"
}

for page in README.md docs/{getting-started,faults,inspecting,regress,memory}.md; do
	check "each command of $page prints the lines that follow it" page_is_true "$page" runs_here
done

finish
