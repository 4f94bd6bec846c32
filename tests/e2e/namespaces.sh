#!/bin/bash
# Daemons on two hosts, which are network namespaces at the ends of a veth pair.
PATH=$PATH:/usr/sbin:/sbin
if [[ ${1:-} != --inside ]]; then
	isolate=(unshare --user --map-root-user --mount --net)
	if ! "${isolate[@]}" ip link add type veth 2>/dev/null; then
		echo '1..0 # SKIP this user cannot make namespaces with a veth pair'
		exit
	fi
	exec "${isolate[@]}" bash "$0" --inside
fi

# shellcheck source=tests/support/hosts.sh
. "$(dirname "$0")/../support/hosts.sh"

add_host() {
	ip netns add "$1" && ip link set "$1" netns "$1" &&
		nsenter --net="/run/netns/$1" ip -batch - <<-END
			link set lo up
			address add 192.0.2.$2/24 dev $1
			address add 2001:db8::$2/64 dev $1 nodad
			link set $1 up
		END
}

set_mtu() {
	on east ip link set east mtu "$1"
	on west ip link set west mtu "$1"
}

mount -t tmpfs run /run && ip link add east type veth peer name west && add_host east 1 && add_host west 2 || exit

perftest_connects_through_rdma_cm() {
	local prefix=$1 test=$2 options=(-R -F -n 200)
	need "$test"
	if [[ $prefix == *:* ]]; then
		[[ $("$test" --help) == *--ipv6-addr* ]] || skip 'this perftest resolves only IPv4'
		options+=(--ipv6-addr)
	fi
	start_host east --nic "mlx5,addr=${prefix}1"
	start_host west --nic "hns,addr=${prefix}2"
	between east west cm "$test" "${options[@]}" -- "$test" "${options[@]}" "${prefix}1"
	contains "$client_output" '^ *65536 +200 '
	for host in east west; do
		none_of $host port_rcv_errors port_xmit_discards rx_socket_overflow
	done
}

# The two meet over TCP and IPv4, and their NICs speak IPv6.
perftest_runs_over_ipv6() {
	need "$1"
	start_host east --nic mlx5,addr=2001:db8::1
	start_host west --nic hns,addr=2001:db8::2
	between east west tcp "$1" -F -n 200 -x 3 -- "$1" -F -n 200 -x 3 192.0.2.1
	contains "$client_output" '^ *65536 +200 '
	none_of east port_rcv_errors port_xmit_discards
	none_of west port_rcv_errors port_xmit_discards
}

rping_checks_its_data() {
	need rping
	start_host east --nic "hns,addr=${1}1,gso=$2"
	start_host west --nic "mlx5,addr=${1}2,gso=$2"
	between east west cm rping -s -a "${1}1" -V -C 5 -S 9000 -- rping -c -a "${1}1" -V -C 5 -S 9000
	none_of east port_rcv_errors
	none_of west port_rcv_errors
}

has_joined() {
	[[ $(nsenter --net=/run/netns/east ip maddress) == *" $1"* ]]
}

multicast_crosses_the_link() {
	need mckey
	start_host east --nic "mlx5,addr=${1}1"
	start_host west --nic "mlx5,addr=${1}2"
	on east mckey -m "$2" -b "${1}1" >server.out 2>&1 &
	server_pid=$!
	await_server has_joined "$2"
	on west mckey -m "$2" -b "${1}2" -s
	wait "$server_pid" || fail "$(<server.out)"
	equal "$(number east counters multicast_rcv_packets)" 10
}

mtu_follows_the_interface() {
	set_mtu "$1"
	start_host east --nic mlx5,addr=192.0.2.1
	contains "$(on east ibv_devinfo)" "active_mtu:.*\\b$2\\b"
	set_mtu 1500
}

bad_address_is_refused() {
	exits 1 on east env RNICEMU_SOCKET="$scratch/refused" rnicemu daemon --nic "mlx5,$1"
	contains "$output" "$2"
}

full_rate_needs_no_retransmission() {
	local options=(-F -n 500 -q 4 -u 20 -b "${@:3}")
	need "$1"
	start_host east --nic "mlx5,addr=192.0.2.1,socket_buffer=212992,gso=$2"
	start_host west --nic "hns,addr=192.0.2.2,socket_buffer=212992,gso=$2"
	between east west tcp "$1" "${options[@]}" -- "$1" "${options[@]}" 192.0.2.1
	for host in east west; do
		(($(number $host counters port_rcv_packets) > 128000)) || fail 'too little traffic'
		none_of $host retransmitted_packets rx_socket_overflow duplicate_request
	done
}

long_reads_are_whole_requests() {
	local options=(-F -n 10 -s 8388608)
	need ib_read_bw
	start_host east --nic mlx5,addr=192.0.2.1
	start_host west --nic hns,addr=192.0.2.2
	between east west tcp ib_read_bw "${options[@]}" -- ib_read_bw "${options[@]}" 192.0.2.1
	(($(number east counters rx_read_requests) == 10)) || fail 'a READ came in parts'
}

# heard COUNT EVENT: whether ibv_asyncwatch has printed it so often.
heard() {
	(($(grep -c "IBV_EVENT_$2" events) == $1))
}

gid_of_east() {
	on east cat /sys/class/infiniband/mlx5_0/ports/1/gids/3
}

# watch_east ADDR
watch_east() {
	need ibv_asyncwatch rping
	start_host east --nic "mlx5,addr=$1"
	start_host west --nic mlx5,addr=west
	on east ibv_asyncwatch >events &
	wait_until grep -q 'async event FD' events
}

the_gids_follow_an_interface_that_is_named() {
	watch_east east
	equal "$(gid_of_east)" 0000:0000:0000:0000:0000:ffff:c000:0201
	on east ip address delete 192.0.2.1/24 dev east
	wait_until heard 2 GID_CHANGE
	equal "$(gid_of_east)" 0000:0000:0000:0000:0000:0000:0000:0000
	on east ip address add 192.0.2.9/24 dev east
	# The two link-local entries are replaced too.
	wait_until heard 8 GID_CHANGE
	equal "$(gid_of_east)" 0000:0000:0000:0000:0000:ffff:c000:0209
	between east west cm rping -s -V -C 5 -- rping -c -a 192.0.2.9 -V -C 5
	on east ip address delete 192.0.2.9/24 dev east
	on east ip address add 192.0.2.1/24 dev east
}

an_address_that_is_given_is_waited_for() {
	watch_east 192.0.2.1
	on east ip address delete 192.0.2.1/24 dev east
	on east ip address add 198.51.100.9/24 dev east
	wait_until heard 2 GID_CHANGE
	on east ip address add 192.0.2.1/24 dev east
	wait_until heard 4 GID_CHANGE
	equal "$(gid_of_east)" 0000:0000:0000:0000:0000:ffff:c000:0201
	between east west cm rping -s -V -C 5 -- rping -c -a 192.0.2.1 -V -C 5
}

# As in Linux, an IPv4 address keeps its GIDs meanwhile.
the_port_follows_the_carrier() {
	watch_east 192.0.2.1
	on west ip link set west down
	wait_until heard 1 PORT_ERR
	contains "$(on east cat /sys/class/infiniband/mlx5_0/ports/1/state)" DOWN
	on west ip link set west up
	wait_until heard 1 PORT_ACTIVE
	heard 0 GID_CHANGE
	wait_until west_is_active
	between east west cm rping -s -V -C 5 -- rping -c -a 192.0.2.1 -V -C 5
}

west_is_active() {
	[[ $(ask west show nics) == *ACTIVE* ]]
}

for prefix in 192.0.2. 2001:db8::; do
	for test in ib_write_bw ib_read_bw ib_send_bw; do
		check "$test -R between ${prefix}1 and ${prefix}2" \
			perftest_connects_through_rdma_cm "$prefix" $test
	done
	for gso in on off; do
		check "rping -V between ${prefix}1 and ${prefix}2, gso=$gso" \
			rping_checks_its_data "$prefix" $gso
	done
done
check 'ib_write_bw over IPv6' perftest_runs_over_ipv6 ib_write_bw
check 'a multicast crosses the link' multicast_crosses_the_link 192.0.2. 239.1.2.3
check 'an interface MTU of 2143 gives 1024' mtu_follows_the_interface 2143 1024
check 'an interface MTU of 2144 gives 2048' mtu_follows_the_interface 2144 2048
check 'an interface MTU of 9000 gives 4096' mtu_follows_the_interface 9000 4096
check 'the address of another host is refused' bad_address_is_refused addr=192.0.2.2 'on no interface'
check 'a link-local address is refused' bad_address_is_refused addr=fe80::1 'link-local'
check 'an MTU that the interface cannot carry is refused' \
	bad_address_is_refused addr=192.0.2.1,mtu=2048 'at least 2144.* is 1500'
check 'full-rate writes fit a small socket buffer' full_rate_needs_no_retransmission ib_write_bw on
check 'full-rate reads fit a small socket buffer' full_rate_needs_no_retransmission ib_read_bw off -o 16
check 'a READ that is longer than the socket buffer is one request' long_reads_are_whole_requests
check 'an unknown interface is refused' bad_address_is_refused addr=north 'neither an IP address nor'
# These come last, since they change the hosts.
check 'the GIDs follow an interface that is named' the_gids_follow_an_interface_that_is_named
check 'an address that is given is waited for' an_address_that_is_given_is_waited_for
check 'the port follows the carrier' the_port_follows_the_carrier
finish
