#!/bin/bash
# A program moves checked data with another allocator in LD_PRELOAD, before or after the preload.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../support/tap.sh"

# pingpong_with MODEL LIBRARY PLACE
pingpong_with() {
	local port pingpong list

	[[ -z $(LD_PRELOAD=$2 /bin/true 2>&1) ]] || skip "$2 is not installed"
	start_daemon --nic "$1"
	port=$(free_port)
	pingpong=(ibv_rc_pingpong -g 1 -p "$port" -n 100 -c -e)
	# shellcheck disable=SC2016 # for the inner shell
	case $3 in
	before) list='$0 $LD_PRELOAD' ;;
	after) list='$LD_PRELOAD $0' ;;
	esac
	run_pair "$port" "${pingpong[@]}" -- \
		sh -c "LD_PRELOAD=\"$list\" exec \"\$@\"" "$2" "${pingpong[@]}" localhost
	contains "$client_output" '^100 iters in'
	lacks "$server_output" 'invalid data'
}

for library in libtcmalloc_minimal.so.4 libjemalloc.so.2; do
	for place in before after; do
		for model in mlx5 hip09; do
			check "$library $place the preload, on $model" pingpong_with "$model" "$library" "$place"
		done
	done
done
finish
