#!/bin/bash
# Runs the libFuzzer targets in TARGETS, which `make check-fuzz` has built.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/tap.sh"

seeds=$(realpath "$(dirname "$0")/fuzz-seeds.txt")
tree=${top_builddir:?}/fuzz

# Each line of fuzz-seeds.txt is a target, the name of an input and its bytes in base64.
plant_seeds() {
	local target name bytes
	while read -r target name bytes; do
		[[ $target != "$1" ]] || base64 -d <<<"$bytes" >"$2/$name"
	done <"$seeds"
}

finds_nothing() {
	# A slow target runs only the start of its seeded sequence.
	local corpus=$scratch/corpus limit=(-seed=1 -runs=10000 -max_total_time=40)

	if [[ -n ${FUZZ_SECONDS-} ]]; then
		corpus=$tree/$1.corpus
		limit=(-max_total_time="$FUZZ_SECONDS")
	fi
	mkdir -p "$corpus"
	plant_seeds "$1" "$corpus"
	"$tree/$1" "${limit[@]}" -max_len=2048 -timeout=30 -artifact_prefix="$tree/$1." "$corpus" \
		2>"$tree/$1.out" || fail "$(tail -n 60 "$tree/$1.out")"
}

for target in ${TARGETS:?}; do
	check "fuzzing with $target finds nothing" finds_nothing "$target"
done
finish
