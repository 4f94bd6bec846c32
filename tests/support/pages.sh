# shellcheck shell=bash
# Runs the commands in a page's ```console blocks, and looks for the lines that follow each one.
# shellcheck disable=SC2016 # the backquotes are Markdown's
# shellcheck source=tests/support/cli.sh
. "$(dirname "${BASH_SOURCE[0]}")/cli.sh"

source_tree=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# In a page, "..." stands for any text, a number with a fraction for any measurement, and blanks
# for any blanks.
as_pattern() {
	sed -E -e 's/[][\\.*^$+?(){}|]/\\&/g' -e 's/ ?\\\.\\\.\\\./.*/g' -e 's/[0-9]+\\\.[0-9]+/[0-9.]+/g' \
		-e 's/\s+/\\s+/g' -e 's/.*/^&\\s*$/' <<<"$1"
}

boots_a_guest() {
	[[ $1 == 'rnicemu vm '* || $1 == *' --kernel '* ]]
}

# The script that a page names would install packages and build, which has been done.
add_demo() {
	mkdir tools
	printf '#!/bin/bash\nBUILD_DIR=%q rnicemu run --nic mlx5 --nic mlx5 bash %q --under-rnicemu\n' \
		"$build" "$source_tree/tools/demo.sh" >tools/demo.sh
	chmod +x tools/demo.sh
}

# page_is_true PAGE FILTER...: takes the commands for which FILTER succeeds.
page_is_true() {
	local line output taken=false lines=0

	need cc
	own_runtime_folder
	ln -s "$source_tree/examples" .
	add_demo
	while IFS= read -r line; do
		if [[ $line == '$ '* ]]; then
			taken=false
			"${@:2}" "${line#'$ '}" || continue
			taken=true
			output=$(timeout "$patience" bash -c "${line#'$ '}" 2>&1 </dev/null) || true
		elif $taken && [[ $line != '```'* && $line != ... ]]; then
			contains "$output" "$(as_pattern "$line")"
			lines=$((lines + 1))
		fi
	done < <(sed -n '/^```console/,/^```$/p' "$source_tree/$1")
	((lines)) || fail 'the page shows no output'
	rnicemu stop || true
}
