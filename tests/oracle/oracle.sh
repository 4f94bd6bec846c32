#!/bin/bash
# The same seeded calls in a process and on Linux's own drivers: see docs/oracle.md.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

patience=${TEST_PATIENCE:-900}
here=$(realpath "$(dirname "$0")")
program=("$(dirname "$(command -v rnicemu)")/tests/oracle/oracle" "${ORACLE_SEED:-1}"
	"${ORACLE_COUNT:-25}" ${ORACLE_KIND:+"$ORACLE_KIND"})
transcripts=$(realpath -m "${ORACLE_OUTPUT:-$tap_root}")
mkdir -p "$transcripts"

# record NAME RNICEMU_ARGUMENT...
record() {
	local out=$transcripts/$1
	shift
	timeout -k 5 "$patience" rnicemu "$@" >"$out.txt" 2>"$out.err" ||
		fail "it exited with $?:"$'\n'"$(grep -v '^rnicemu: mlx5_0' "$out.err" | tail -n 60)"
}

in_a_process() {
	record process run --nic mlx5,net=192.0.2.1/24 -- "${program[@]}"
}

# With one CPU the kernel's work queues keep events in order. A process has no memlock limit.
# shellcheck disable=SC2016 # the guest's shell expands this
on_the_kernel() {
	[[ $(uname -m) == x86_64 ]] || skip 'guests need an x86-64 machine'
	record kernel vm --kernel "${ORACLE_KERNEL:-trixie}" --append nr_cpus=1 -- \
		sh -c 'ulimit -l unlimited && "$@" >/run/transcript; status=$?
			cat /run/transcript; exit $status' sh "${program[@]}"
}

# Other seeds need not meet every difference that is listed.
transcripts_agree() {
	local exact=(--exact)

	[[ -s $transcripts/kernel.txt ]] || skip 'the kernel gave no transcript'
	[[ -z ${ORACLE_SEED-}${ORACLE_COUNT-}${ORACLE_KIND-} ]] || exact=()
	python3 "$here/compare.py" "${exact[@]}" "$here/differences.txt" \
		"$transcripts"/{process,kernel}.txt | tee "$transcripts/verdict"
}

# judged STATUS PATTERN LISTED_LINE PROCESS_LINE KERNEL_LINE
judged() {
	echo "$3" >listed
	printf '# objects 1\n%s\n' "$4" >process
	printf '# objects 1\n%s\n' "$5" >kernel
	exits "$1" python3 "$here/compare.py" --exact listed process kernel
	contains "$output" "$2"
}

check 'another errno is a difference' judged 1 'result: EINVAL in a process, ENOENT' '' \
	'f a=1 -> EINVAL' 'f a=1 -> ENOENT'
check 'a missing attribute is a difference' judged 1 'b: - in a process, 2' '' \
	'f -> ok' 'f -> ok b=2'
check 'a missing call is a difference' judged 1 'the end' '' 'f -> ok' $'f -> ok\ng -> ok'
check 'a listed difference passes' judged 0 ' 1 listed' 'f ; b ; 1 ; 2' 'f -> ok b=1' 'f -> ok b=2'
check 'a listed difference with other values fails' judged 1 'b: 1 in a process, 3' 'f ; b ; 1 ; 2' \
	'f -> ok b=1' 'f -> ok b=3'
check 'a listed difference that has gone fails' judged 1 'no longer differs' 'f ; b ; 1 ; 2' \
	'f -> ok b=1' 'f -> ok b=1'

check 'every sequence runs to its end in a process' in_a_process
check 'every sequence runs to its end on the kernel, which does not warn' on_the_kernel
check 'the transcripts differ only as listed' transcripts_agree
[[ ! -s $transcripts/verdict ]] || tail -n 1 "$transcripts/verdict" | sed 's/^/# /'
finish
