# shellcheck shell=bash
# Runs a stock server and client on emulated NICs.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

# The limit that an ordinary user has by default.
ulimit -S -l 8192 2>/dev/null

# between TOPOLOGY PROGRAM OPTION...: MODEL is one NIC, MODEL+MODEL two NICs of one daemon, and
# MODEL/MODEL two daemons. The client is on the first.
between() {
	local topology=$1 program=$2 port server=client client_socket
	shift 2
	need "$program"
	port=$(free_port)
	[[ $topology == *[+/]* ]] && server=server
	if [[ $topology == *+* ]]; then
		start_daemon --nic "${topology%+*},name=client" --nic "${topology#*+},name=server"
	else
		start_daemon --nic "${topology%/*},name=client"
	fi
	client_socket=$RNICEMU_SOCKET
	[[ $topology == */* ]] && start_daemon --nic "${topology#*/},name=server"
	start_server "$program" -d "$server" -p "$port" "$@"
	await_server listening "$port"
	RNICEMU_SOCKET=$client_socket run_client "$program" -d client -p "$port" "$@" localhost
}

# Nothing was refused or dropped. The buffers of -a pass the memlock limit.
no_complaints() {
	lacks "$(grep -v memlock <<<"$client_output"$'\n'"$server_output")" '^rnicemu:'
}

# measures TOPOLOGY TEST OPTION...: ib_TEST prints a row of results, or with -a one for each size.
measures() {
	local topology=$1 test=$2 iterations=20 rows=1
	shift 2
	[[ " $* " == *' -a '* ]] && iterations=5 rows=23
	# Each end takes the other's read depth for its own, and that of hns is too much for mlx5.
	[[ $topology == *[+/]* && $test =~ read|atomic ]] && set -- "$@" -o 16
	between "$topology" "ib_$test" -F -n "$iterations" "$@"
	no_complaints
	# Only size and count: on a busy machine perftest may fail to measure the clock.
	equal "$(grep -Ec '^ *[0-9]+\s+[1-9][0-9]*\s' <<<"$client_output")" "$rows"
}

# perftest TOPOLOGY TEST OPTION...
perftest() {
	check "ib_${*:2} on $1" measures "$@"
}
