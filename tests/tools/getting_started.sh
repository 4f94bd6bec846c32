#!/bin/bash
# The commands of docs/getting-started.md print what it shows.
# shellcheck disable=SC2016 # the backquotes are Markdown's
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

source_tree=$(realpath "$(dirname "$0")/../..")

# In the page, "..." stands for any text.
as_pattern() {
	sed -e 's/[][\\.*^$+?(){}|]/\\&/g' -e 's/ \{0,1\}\\\.\\\.\\\./.*/g' -e 's/.*/^&$/' <<<"$1"
}

page_is_true() {
	local line output lines=0

	need cc
	own_runtime_folder
	ln -s "$source_tree/examples" .
	while IFS= read -r line; do
		if [[ $line == '$ '* ]]; then
			output=$(timeout "$patience" bash -c "${line#'$ '}" 2>&1 </dev/null) || true
		elif [[ $line != '```'* && $line != ... ]]; then
			contains "$output" "$(as_pattern "$line")"
			lines=$((lines + 1))
		fi
	done < <(sed -n '/^```console/,/^```$/p' "$source_tree/docs/getting-started.md")
	((lines)) || fail 'the page shows no output'
	rnicemu stop || true
}
check 'each command prints the lines that follow it' page_is_true

finish
