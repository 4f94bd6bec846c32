#!/bin/bash
# A daemon and a Linux vxlan device, on two hosts that are network namespaces.
PATH=$PATH:/usr/sbin:/sbin
if [[ ${1:-} != --inside ]]; then
	isolate=(unshare --user --map-root-user --mount --net)
	if ! "${isolate[@]}" ip -batch - <<<$'link add type veth\nlink add type vxlan id 1 dstport 4789' 2>/dev/null; then
		echo '1..0 # SKIP this user cannot make namespaces with veth and vxlan devices'
		exit
	fi
	exec "${isolate[@]}" bash "$0" --inside
fi

# shellcheck source=tests/support/hosts.sh
. "$(dirname "$0")/../support/hosts.sh"

linux_mac=02:00:00:00:00:09

mount -t tmpfs run /run && ip -batch - <<END || exit
netns add emu
netns add linux
link add emu netns emu type veth peer name linux netns linux
END
nsenter --net=/run/netns/emu ip -batch - <<END || exit
link set lo up
address add 198.51.100.1/24 dev emu
link set emu up
END
nsenter --net=/run/netns/linux ip -batch - <<END || exit
address add 198.51.100.2/24 dev linux
link set linux up
link add vxlan0 address $linux_mac type vxlan id 4791 local 198.51.100.2 remote 198.51.100.1 dstport 4789
address add 192.0.2.9/24 dev vxlan0
address add 2001:db8::9/64 dev vxlan0 nodad
link set vxlan0 up
END

start_emu() {
	on linux ip neighbour flush dev vxlan0
	start_host emu --nic mlx5,net=192.0.2.1/24 --nic hns,net=2001:db8::1/64 \
		--vxlan "198.51.100.1,${1:-198.51.100.2}"
}

linux_pings() {
	need busybox
	start_emu
	contains "$(on linux busybox ping -c 1 -W "$patience" -s 1001 "$1")" '^1009 bytes from'
}

# Linux counts a datagram for a closed port only if its MAC, its address and its checksums are right.
udp_arrived() {
	# shellcheck disable=SC2016 # for awk
	(($(on linux awk '/^Udp: [0-9]/ { n += $3 } /^Udp6NoPorts/ { n += $2 } END { print n }' \
		/proc/net/snmp /proc/net/snmp6) > $1))
}

nic_finds_linux() {
	local before=0
	need rping
	while udp_arrived $before; do ((++before)); done
	start_emu
	on emu rping -c -a "$1" -C 1 &
	wait_until udp_arrived $before
}

stranger_is_dropped() {
	need busybox
	start_emu 198.51.100.3
	on linux busybox ping 192.0.2.1 &
	wait_until grep -q 'dropped a datagram from 198.51.100.2:.*not from a peer' daemon-emu.log
	lacks "$(on linux ip neighbour show 192.0.2.1)" lladdr
}

duplicate_address_is_noticed() {
	start_host emu --nic mlx5,net=2001:db8::7/64 --vxlan 198.51.100.1,198.51.100.2
	on linux ip address add 2001:db8::7/64 dev vxlan0
	wait_until dad_failed
}

dad_failed() {
	[[ -n $(on linux ip -6 address show dev vxlan0 dadfailed) ]]
}

check 'Linux pings an IPv4 NIC' linux_pings 192.0.2.1
check 'Linux pings an IPv6 NIC' linux_pings 2001:db8::1
check 'a NIC finds Linux by ARP, and its RoCE arrives' nic_finds_linux 192.0.2.9
check 'a datagram from another host than the peers is dropped' stranger_is_dropped
check "Linux's duplicate address detection sees a NIC" duplicate_address_is_noticed
finish
