#!/bin/bash
# Fetches what the guests need before the tests start, since they expect silence from `rnicemu vm`.
# shellcheck source=tests/support/guests.sh
. "$(dirname "$0")/../support/guests.sh"

fill() {
	[[ $(uname -m) == x86_64 ]] || skip 'guests need an x86-64 machine'
	rnicemu vm --kernel "$1" -- true
}

for kernel in "${kernels[@]}"; do
	check "$kernel: a first run fetches what it needs, and boots" fill "$kernel"
done
finish
