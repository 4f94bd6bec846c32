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

# What the pages call the reader's own: a correct program that moves data, and a script for guests.
add_stand_ins() {
	sed 's/IBV_ACCESS_LOCAL_WRITE)/IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)/' \
		examples/first_write.c >my-program.c
	cc -o my-program my-program.c -libverbs
	printf '#!/bin/sh\nexec ./my-program\n' >my-script
	chmod +x my-script
}

# is_listening PROGRAM: on TCP, or through rdma_cm.
is_listening() {
	[[ $(ss -Hltnp) == *"((\"$1\","* ]] || rnicemu show cm 2>/dev/null | grep -qi listen
}

# Leaves what it printed in $output and its exit status in $status. A server is `rnicemu run PROGRAM ... &`.
type_command() {
	local words

	output='' status=0
	if [[ $1 == 'export '* ]]; then
		eval "$1"
	elif [[ $1 == *' &' ]]; then
		read -ra words <<<"$1"
		timeout "$patience" bash -c "${1% &}" >server.out 2>&1 </dev/null &
		server_pid=$!
		await_server is_listening "${words[2]}"
	else
		output=$(timeout "$patience" bash -c "$1" 2>&1 </dev/null) || status=$?
	fi
}

# page_is_true PAGE FILTER...: takes the commands for which FILTER succeeds. One whose output the
# page does not show must succeed.
page_is_true() {
	local line output status=0 taken=false commands=0

	need cc
	own_runtime_folder
	ln -s "$source_tree/examples" .
	add_demo
	add_stand_ins
	while IFS= read -r line; do
		if [[ $line == '$ '* || $line == '```'* ]]; then
			((status == 0)) || fail "a command exited with $status:"$'\n'"$output"
			taken=false
			if [[ $line == '$ '* ]] && "${@:2}" "${line#'$ '}"; then
				taken=true commands=$((commands + 1))
				type_command "${line#'$ '}"
			fi
		elif $taken && [[ $line != ... ]]; then
			contains "$output" "$(as_pattern "$line")"
			status=0
		fi
	done < <(sed -n '/^```console/,/^```$/p' "$source_tree/$1")
	((commands)) || fail 'the page has no such command'
	rnicemu stop || true
}
