#!/bin/bash
# A program moves checked data while it runs under gdb, valgrind or AddressSanitizer.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

# pingpong_under MODEL GID_INDEX WRAPPER...: the client is the one that is wrapped.
pingpong_under() {
	local port pingpong

	need "$3"
	start_daemon --nic "$1"
	port=$(free_port)
	pingpong=(ibv_rc_pingpong -g "$2" -p "$port" -n 100 -c -e)
	run_pair "$port" "${pingpong[@]}" -- "${@:3}" "${pingpong[@]}" localhost
	contains "$client_output" '^100 iters in'
	lacks "$server_output" 'invalid data'
}

under_gdb() {
	pingpong_under "$@" gdb -q -nx -batch -return-child-result -ex 'set breakpoint pending on' \
		-ex 'tbreak ibv_ack_cq_events' -ex run -ex continue --args
	contains "$client_output" '^Temporary breakpoint 1[.0-9]*, '
}

under_valgrind() {
	# Only a libibverbs built for valgrind, as Debian's is, tells it what a command has written.
	pingpong_under "$@" valgrind -q --error-exitcode=9 ${RNICEMU_TEST_LIB_DIR:+--undef-value-errors=no}
}

under_asan() {
	local runtime

	runtime=$(gcc -print-file-name=libasan.so)
	[[ -f $runtime ]] || skip 'gcc has no AddressSanitizer'
	# After the preload, which is where the runtime of a program built with it stands.
	# shellcheck disable=SC2016 # for the inner shell
	pingpong_under "$@" sh -c 'LD_PRELOAD="$LD_PRELOAD $0" ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 exec "$@"' \
		"$runtime"
}

for tool in gdb valgrind asan; do
	check "a program runs under $tool on mlx5" "under_$tool" mlx5 3
	check "a program runs under $tool on hns" "under_$tool" hns 3
done
finish
