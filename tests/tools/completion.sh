#!/bin/bash
# Bash completion, in an interactive shell.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

completion=$(realpath "$(dirname "$0")/../../tools/share/completions/rnicemu")
library=/usr/share/bash-completion/bash_completion

# completes TYPED LINE: a tab after TYPED turns it into LINE. ^A then puts the line in a comment.
completes() {
	need script
	[[ -r $library ]] || skip 'bash-completion is not installed'
	mkdir folder
	touch folder.txt saved.txt
	printf '. %q\n' "$library" "$completion" >bashrc
	echo 'HISTFILE=lines' >>bashrc
	printf '%s\t\1#\nexit\n' "$1" | INPUTRC=/dev/null TERM=dumb \
		timeout "$patience" script -qec 'bash --rcfile bashrc -i' /dev/null
	equal "$(head -n 1 lines)" "#$2"
}

while IFS='|' read -r typed line _; do
	check "'$typed' becomes '$line'" completes "$typed" "$line"
done <<'END'
rnicemu reg|rnicemu regress |
rnicemu vm --gu|rnicemu vm --guests |
rnicemu run --gu|rnicemu run --gu|
rnicemu show cou|rnicemu show counters |
rnicemu run --nic connectx6d|rnicemu run --nic connectx6dx |
rnicemu run --nic mlx5,mtu=512,max_sge_|rnicemu run --nic mlx5,mtu=512,max_sge_rd=|
rnicemu run --nic like=sav|rnicemu run --nic like=saved.txt |
rnicemu run --pcap sav|rnicemu run --pcap saved.txt |
rnicemu regress --lib-dir fol|rnicemu regress --lib-dir folder/|
rnicemu run --strict --fault drop=1% rnicemu mod|rnicemu run --strict --fault drop=1% rnicemu models |
END

finish
