#!/bin/bash
# An application's mistakes fail its run, and memory checkers see its DMA.
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

application=$build/tests/tools/application

a_mistake_sets_the_status() {
	start_daemon --nic "$1"
	exits 0 rnicemu run "$application" "$2"
	exits 9 rnicemu run --error-exitcode 9 --quiet "$application" "$2"
	contains "$output" "made mistakes: $3 \(1\)"
	exits 0 rnicemu run --error-exitcode 9 --allow "other,[$3]" "$application" "$2"
	contains "$output" "\[$3\]"
}
check 'a wrong key sets the exit status, unless it is allowed' a_mistake_sets_the_status mlx5 wrong-lkey key-wrong-tag
check 'DMA into unmapped memory does too' a_mistake_sets_the_status hns unmap stale-memory

only_own_mistakes_count() {
	start_daemon --nic mlx5
	exits 0 rnicemu run --error-exitcode 9 env -u RNICEMU_RUN "$application" wrong-lkey
	exits 9 rnicemu run --error-exitcode 9 sh -c "'$application' wrong-lkey; exit 1"
	exits 1 rnicemu run --error-exitcode 9 sh -c "'$application' write; exit 1"
}
check "a child's mistakes count, and those of another run do not" only_own_mistakes_count

is_no_mistake() {
	own_runtime_folder
	ulimit -l 16
	exits 0 rnicemu run --error-exitcode 9 --nic mlx5 "${@:2}" "$application" try-write
	contains "$output" "\[$1\]"
}
check 'the line on memlock is no mistake' is_no_mistake memlock
check 'an injected error is no mistake' is_no_mistake fault-rule --fault status=REM_OP_ERR

has_sanitizer() {
	[[ $(ldd "$application") == *lib[at]san* ]]
}

# under_asan STEP: the runtime stands after the preload, as in a program that is built with it.
under_asan() {
	local runtime
	runtime=$(gcc -print-file-name=libasan.so)
	# shellcheck disable=SC2016 # for the inner shell
	emulated sh -c 'LD_PRELOAD="$LD_PRELOAD $0" exec "$@"' "$runtime" "$application" "$1"
}

asan_reports() {
	[[ $(ldd "$application") != *libtsan* ]] || skip 'this build has another sanitizer'
	export ASAN_OPTIONS=exitcode=9
	start_daemon --nic "$1"
	exits 0 under_asan read
	exits 9 under_asan read-freed
	contains "$output" 'AddressSanitizer: heap-use-after-free'
	contains "$output" ' in read_into_heap'
	exits 9 under_asan read-past
	contains "$output" 'AddressSanitizer: heap-buffer-overflow'
}
check 'ASan reports a READ into a freed or short block on mlx5' asan_reports mlx5
check 'ASan reports them on hns' asan_reports hns
USE_IBV_WR=1 check 'ASan reports them through ibv_wr_*' asan_reports mlx5

valgrind_reports() {
	local checked=(emulated valgrind -q --error-exitcode=9 --undef-value-errors=no "$application")
	need valgrind
	! has_sanitizer || skip 'valgrind cannot run a program that has a sanitizer'
	start_daemon --nic mlx5
	exits 0 "${checked[@]}" read
	exits 9 "${checked[@]}" read-freed
	contains "$output" "inside a block of size 256 free'd"
	contains "$output" ' read_into_heap'
	exits 9 "${checked[@]}" read-past
	contains "$output" "0 bytes after a block of size 256 alloc'd"
}
check 'valgrind reports a READ into a freed or short block' valgrind_reports

trace_has_wr_ids() {
	local port
	port=$(free_port)
	start_daemon --nic mlx5
	rnicemu trace >steps 2>trace.err &
	wait_until grep -q tracing trace.err
	# Its sends have the wr_id 2, and its receives 1.
	run_pair "$port" ibv_rc_pingpong -g 3 -p "$port" -n 3 -r 3 -- ibv_rc_pingpong -g 3 -p "$port" -n 3 -r 3 localhost
	wait_until grep -q 'post  *ibv_post_send wr_id 0x2$' steps
	contains "$(<steps)" 'post +ibv_post_recv wr_id 0x1$'
}
check 'trace has the wr_id of each post' trace_has_wr_ids

shows_id() {
	rnicemu show cm --json | jq -e --arg state "$1" 'any(.state == $state and .process == "rping")'
}

connections_are_seen() {
	need rping
	start_daemon --nic mlx5
	rnicemu trace >steps 2>trace.err &
	wait_until grep -q tracing trace.err
	start_server rping -s -p 7777
	await_server shows_id LISTENING
	contains "$(rnicemu show cm)" 'LISTENING .* port 7777 '
	emulated rping -c -a 127.0.0.1 -p 7777 -C 1
	wait_until grep -q ' cm  *RDMA_CM_EVENT_DISCONNECTED' steps
	contains "$(<steps)" ' cm +RDMA_CM_EVENT_CONNECT_REQUEST'
}
check 'show cm and trace follow a connection' connections_are_seen
finish
