#!/bin/bash
# What ordinary tools see under /sys and /dev.
# shellcheck source=tests/support/cm.sh
. "$(dirname "$0")/../../support/cm.sh"

dev=/sys/class/infiniband/mlx5_0

# prints EXPECTED COMMAND: run by sh, with both default NICs.
prints() {
	start_daemon --nic mlx5 --nic hns
	equal "$(emulated sh -c "$2" 2>&1 | paste -sd ' ')" "$1"
}

counters_follow_traffic() {
	local port=$dev/ports/1 packets
	need rping jq
	serve mlx5 rping -s -C 5
	equal "$(emulated cat "$port/counters/port_rcv_packets")" 0
	run_client rping -c -C 5 -a localhost
	packets=$(counter port_rcv_packets)
	((packets > 0))
	equal "$(emulated cat "$port/counters/port_rcv_packets")" "$packets"
	equal "$(emulated sh -c "cd $port; cat hw_counters/rx_read_requests")" 5
	contains "$(emulated grep -r . "$port/hw_counters")" '/rx_write_requests:5$'
	equal "$(emulated cat "$port/counters/port_rcv_data")" $(($(counter port_rcv_data) / 4))
}

sysfs_agrees_with_verbs() {
	local info
	need ibv_devinfo
	[[ -z ${RNICEMU_TEST_LIB_DIR-} ]] || skip "ibv_devinfo runs only with its own libibverbs"
	start_daemon --nic "$1,name=nic"
	info=$(emulated ibv_devinfo -v)
	contains "$info" "node_guid:[[:space:]]+$(emulated cat /sys/class/infiniband/nic/node_guid)"
	# libhns formats the version in a way of its own.
	[[ $1 == hns ]] ||
		contains "$info" "fw_ver:[[:space:]]+$(emulated cat /sys/class/infiniband/nic/fw_ver)\$"
	contains "$info" "gid_tbl_len:[[:space:]]+$(emulated ls /sys/class/infiniband/nic/ports/1/gids | wc -l)\$"
}

ip_knows_the_interface() {
	need ip jq
	start_daemon --nic mlx5
	equal "$(emulated sh -c "ip -j addr show \$(ls $dev/device/net)" | jq '.[0].ifindex')" \
		"$(emulated sh -c "cat $dev/device/net/*/ifindex")"
}

other_paths_are_left_alone() {
	local script='ls -l /sys/class/net/lo/ /sys/bus/pci/ /sys/devices/system/cpu/online
		find /sys/class/net /sys/bus/pci/devices -printf "%M %p %l\n" | grep -v e000:00
		cat /sys/class/net/lo/mtu /sys/class/net/none /sys/class/infinibandX
		realpath /sys/class/net/lo; mkfifo fifo; stat -c %F fifo /dev/null; rm fifo'
	start_daemon --nic mlx5
	equal "$(emulated sh -c "$script" 2>&1)" "$(sh -c "$script" 2>&1)"
}

# find checks that each .. brings it back to where it was, by either way into the tree.
find_comes_back_out() {
	start_daemon --nic mlx5
	equal "$(emulated find /sys/devices "$RNICEMU_SOCKET.root" -name phys_state -printf x -o \
		! -readable -prune 2>&1)" xx
}

the_tree_is_kept_current_on_request() {
	local port=$scratch/daemon0.root$dev/ports/1
	start_daemon --nic mlx5,sysfs_refresh=20ms
	equal "$(cat "$port"/{state,hw_counters/lifespan} | xargs)" '4: ACTIVE 20'
	rnicemu fault port=down
	wait_until grep -qx '1: DOWN' "$port/state"
	wait_until grep -qx 1 "$port/counters/link_downed"
}

the_tree_goes_with_the_daemon() {
	start_daemon --nic mlx5
	emulated ls "$dev"
	[[ -d $RNICEMU_SOCKET.root/sys ]]
	rnicemu stop
	wait "$daemon_pid"
	[[ ! -e $RNICEMU_SOCKET.root ]]
}

check 'ls lists the NICs' prints 'hns_0 mlx5_0' 'ls /sys//class/./infiniband/'
check 'the PCI ids are those of the real cards' prints '0x15b3 0x1017 0x19e5 0xa222' \
	"cat $dev/device/vendor $dev/device/device /sys/class/infiniband/hns_0/device/vendor /sys/class/infiniband/hns_0/device/device"
check 'links resolve to paths under /sys' prints \
	'/sys/bus/pci/drivers/mlx5_core /sys/devices/pcie000:00/e000:00:01.0 0x15b3' \
	"readlink -e $dev/device/driver; cd -P $dev/device && /bin/pwd; cat /sys/bus/pci/devices/e000:00:01.0/vendor"
check 'the nodes are character devices' prints 'rdma_cm uverbs0 uverbs1 crw-rw-rw- e7:c0' \
	"cd /dev/infiniband; for f in *; do test -c \$f && echo \$f; done; stat -c '%A %t:%T' - </dev/infiniband/uverbs1"
check 'a missing node is not found' prints 'No such file or directory' \
	"cat /dev/infiniband/uverbs2 2>&1 | sed 's/.*: //'"
check 'the port is described' prints '4: ACTIVE Ethernet 0xffff IB/RoCE v1 RoCE v2 lo:1' \
	"cd $dev/ports/1; cat state link_layer pkeys/0 gid_attrs/types/2 gid_attrs/types/3 gid_attrs/ndevs/3"
check 'the state follows the port' prints '4: ACTIVE 1: DOWN 3: Disabled' \
	"cd $dev/ports/1; cat state; rnicemu fault port=down >/dev/null 2>&1; cat state phys_state"
check 'ls -lR meets no error' prints '' "ls -lR /sys/class/infiniband/ $dev/ /dev/infiniband >/dev/null"
check 'the counters that monitoring asks for are there' prints '10 0 0 0 0' \
	"cd $dev/ports/1/hw_counters; cat lifespan np_cnp_sent np_ecn_marked_roce_packets rp_cnp_*"
check 'a relative path leads into the tree' prints 'hns_0 mlx5_0 Ethernet' \
	"cd /sys; ls class/infiniband; cd class; cat infiniband/hns_0/ports/1/link_layer"
check 'find comes back out of the tree' find_comes_back_out
check 'sysfs_refresh= keeps the tree current without the preload' the_tree_is_kept_current_on_request
check 'counters follow traffic' counters_follow_traffic
check 'sysfs agrees with verbs on mlx5' sysfs_agrees_with_verbs mlx5
check 'sysfs agrees with verbs on hns' sysfs_agrees_with_verbs hns
check 'ip knows the interface' ip_knows_the_interface
check 'other paths are left alone' other_paths_are_left_alone
check 'the tree goes with the daemon' the_tree_goes_with_the_daemon
finish
