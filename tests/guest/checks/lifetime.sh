# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# The drivers go and come back in guest 1, while a program is using the device.

is_back() {
	netdev &>/dev/null
}

bring_up() {
	wait_until is_back
	ip address replace 192.0.2.1/24 dev "$(netdev)"
	ip link set "$(netdev)" up
	wait_until port_is ACTIVE
	wait_until has_gid ffff:c000:0201
}

# leaves_and_returns LEAVE RETURN: two scripts for the guest.
leaves_and_returns() {
	local lines
	guest 1 dmesg --clear
	lines=$(wc -l <"$session/errors")
	guest 1 bash -ec "$1"
	equal "$(objects mlx5_0)" '0 0 0'
	guest 1 bash -ec "$2"
	guest 1 bring_up
	rping_between 2 1 192.0.2.2
	drivers_are_quiet 1
	equal "$(tail -n +$((lines + 1)) "$session/errors")" ''
}

unbind_and_bind() {
	local driver=/sys/bus/pci/drivers/mlx5_core function
	function=$(basename "$(guest 1 realpath /sys/class/infiniband/mlx5_0/device)")
	leaves_and_returns "echo $function >$driver/unbind" "echo $function >$driver/bind"
}
guest_check 'lifetime: unbind leaves nothing, and bind works' unbind_and_bind
guest_check 'lifetime: rmmod leaves nothing, and modprobe works' leaves_and_returns \
	'rmmod mlx5_ib; modprobe -qr mlx5_fwctl || true; modprobe -r mlx5_core' 'modprobe -a mlx5_core mlx5_ib'

driver_recovers() {
	start_writer
	rnicemu fault fatal=device,nic=mlx5_0
	guest 1 wait_until has_logged 'health recovery succeeded'
	! wait "$writer_pid" || fail 'the writer did not fail'
	guest 1 bring_up
	rping_between 2 1 192.0.2.2
}
guest_check 'lifetime: the driver recovers from fatal=device' with_rules driver_recovers
