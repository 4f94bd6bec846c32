#!/bin/bash
# pci=SOCKET with a QEMU that is started as docs/vm.md says, so that the daemon outlasts its guests.
here=$(realpath "$(dirname "$0")")

# shellcheck source=tests/support/guests.sh
. "$here/../support/guests.sh"

patience=${TEST_PATIENCE:-300}

# It takes the place of the agent: it keeps a QP busy, and reboots when a line comes.
write_first_process() {
	cat >first <<-END
		#!/bin/bash
		${build@Q}/tests/guest/client hold | sed -u 's/^/holding /' &
		read -r
		echo b >/proc/sysrq-trigger
	END
}

start_qemu() {
	: >console
	"${qemu[@]}" -machine q35,memory-backend=ram -m 1G -nodefaults -display none -serial stdio \
		-object memory-backend-memfd,id=ram,size=1G,share=on \
		-device '{"driver":"vfio-user-pci","socket":{"type":"unix","path":"'"$scratch/nic"'"}}' \
		-virtfs local,path=/,mount_tag=host,readonly=on,security_model=none,multidevs=remap \
		-device virtio-serial-pci -device virtserialport,name=rnicemu -initrd initramfs \
		-append 'console=ttyS0 quiet cryptomgr.notests no_timer_check RNICEMU_GUEST=1 RNICEMU_NICS=1' \
		<keys >>console 2>&1 &
	qemu_pid=$!
}

has_booted() {
	kill -0 "$qemu_pid" || fail "QEMU has ended: $(<console)"
	[[ $(grep -c holding console) == "$1" ]] || { sleep 0.2 && false; }
}

is_empty() {
	[[ $(objects mlx5_0) == '0 0 0' ]]
}

has_two_connected_qps() {
	equal "$(rnicemu show qps | grep -Ec ' RC +RTS ')" 2
}

descriptors() {
	find "/proc/$daemon_pid/fd" -mindepth 1 | wc -l
}

has_let_go() {
	! grep -q memfd:memory-backend "/proc/$daemon_pid/maps" && (($(descriptors) <= $1))
}

nothing_is_left_behind() {
	local idle
	write_first_process
	setsid -w bash "$build/guest/prepare.sh" "$1" '' first initramfs >words
	mapfile -d '' qemu <words
	mkfifo keys
	exec 3<>keys
	start_daemon --nic "mlx5,pci=$scratch/nic" --strict
	idle=$(descriptors)
	start_qemu
	wait_until has_booted 1
	has_two_connected_qps
	grep -q memfd:memory-backend "/proc/$daemon_pid/maps"

	echo >&3
	wait_until is_empty
	wait_until has_booted 2
	has_two_connected_qps

	kill -KILL "$qemu_pid"
	wait_until is_empty
	wait_until has_let_go "$idle"
	[[ ${TEST_FULL:-} ]] || return 0
	start_qemu
	wait_until has_booted 1
	has_two_connected_qps
}

[[ ${TEST_FULL:-} ]] || kernels=("${kernels[-1]}")
for kernel in "${kernels[@]}"; do
	check "$kernel: a guest that reboots or is killed at work leaves nothing" \
		nothing_is_left_behind "$kernel"
done
finish
