# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# mckey's sender hears itself with no receive posted, which earns it a line.

has_joined() {
	grep -qs 'joined dgid' mckey.out
}

join_group() {
	stdbuf -oL mckey -m 239.1.2.3 -b 192.0.2.2 >mckey.out
	cat mckey.out
}

multicast_is_heard() {
	guest 2 join_group >server.out &
	server_pid=$!
	await_server guest 2 has_joined
	guest 1 mckey -m 239.1.2.3 -b 192.0.2.1 -s
	wait $server_pid
	contains "$(<server.out)" 'data transfers complete'
}
guest_check 'multicast: mckey between two' multicast_is_heard
