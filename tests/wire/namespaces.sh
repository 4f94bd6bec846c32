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

# shellcheck source=tests/wire/hosts.sh
. "$(dirname "$0")/hosts.sh"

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
	on a ip link set a mtu "$1"
	on b ip link set b mtu "$1"
}

mount -t tmpfs run /run && ip link add a type veth peer name b && add_host a 1 && add_host b 2 || exit

perftest_connects_through_rdma_cm() {
	local prefix=$1 test=$2 options=(-R -F -n 200)
	[[ $prefix == *.* ]] || options+=(--ipv6 --ipv6-addr)
	need "$test"
	start_host a --nic "mlx5,addr=${prefix}1"
	start_host b --nic "hns,addr=${prefix}2"
	between a b cm "$test" "${options[@]}" -- "$test" "${options[@]}" "${prefix}1"
	contains "$client_output" '^ *65536 +200 '
	for host in a b; do
		none_of $host port_rcv_errors port_xmit_discards rx_socket_overflow
	done
}

rping_checks_its_data() {
	need rping
	start_host a --nic "hns,addr=${1}1,gso=$2"
	start_host b --nic "mlx5,addr=${1}2,gso=$2"
	between a b cm rping -s -a "${1}1" -V -C 5 -S 9000 -- rping -c -a "${1}1" -V -C 5 -S 9000
	none_of a port_rcv_errors
	none_of b port_rcv_errors
}

mtu_follows_the_interface() {
	set_mtu "$1"
	start_host a --nic mlx5,addr=192.0.2.1
	contains "$(on a ibv_devinfo)" "active_mtu:.*\\b$2\\b"
	set_mtu 1500
}

bad_address_is_refused() {
	exits 1 on a env RNICEMU_SOCKET="$scratch/refused" rnicemu daemon --nic "mlx5,$1"
	contains "$output" "$2"
}

full_rate_needs_no_retransmission() {
	local options=(-F -n 1000 -q 4 -u 20 -b)
	need "$1"
	start_host a --nic "mlx5,addr=192.0.2.1,socket_buffer=212992,gso=$2"
	start_host b --nic "hns,addr=192.0.2.2,socket_buffer=212992,gso=$2"
	between a b tcp "$1" "${options[@]}" -- "$1" "${options[@]}" 192.0.2.1
	for host in a b; do
		(($(number $host counters port_rcv_packets) > 256000)) || fail 'too little traffic'
		none_of $host retransmitted_packets rx_socket_overflow duplicate_request
	done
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
check 'an interface MTU of 1119 gives 512' mtu_follows_the_interface 1119 512
check 'an interface MTU of 1120 gives 1024' mtu_follows_the_interface 1120 1024
check 'an interface MTU of 9000 gives 4096' mtu_follows_the_interface 9000 4096
check 'the address of another host is refused' bad_address_is_refused addr=192.0.2.2 'on no interface'
check 'an MTU that the interface cannot carry is refused' \
	bad_address_is_refused addr=192.0.2.1,mtu=2048 'at least 2144.* is 1500'
check 'full-rate writes fit a small socket buffer' full_rate_needs_no_retransmission ib_write_bw on
check 'full-rate reads fit a small socket buffer' full_rate_needs_no_retransmission ib_read_bw off
finish
