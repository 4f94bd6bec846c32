#!/bin/bash
# pci=SOCKET with a QEMU that is started as docs/vm.md says, so that the daemon outlasts its guests.
here=$(realpath "$(dirname "$0")")

# shellcheck source=tests/support/guests.sh
. "$here/../support/guests.sh"

patience=${TEST_PATIENCE:-300}

# It takes the place of the agent: it keeps a QP busy, and runs a line that comes from the console.
write_first_process() {
	cat >first <<-END
		#!/bin/bash
		${build@Q}/tests/guest/client hold 2>&1 | sed -u 's/^/client: /' &
		read -r line
		eval "\$line"
	END
}

# start_qemu NUMBER: the guest has mlx5_(NUMBER - 1), and the files keysNUMBER and consoleNUMBER.
start_qemu() {
	[[ -p keys$1 ]] || mkfifo "keys$1"
	: >"console$1"
	"${qemu[@]}" -machine q35,memory-backend=ram -m 1G -nodefaults -display none -serial stdio \
		-object memory-backend-memfd,id=ram,size=1G,share=on \
		-device '{"driver":"vfio-user-pci","socket":{"type":"unix","path":"'"$scratch/nic$1"'"}}' \
		-virtfs local,path=/,mount_tag=host,readonly=on,security_model=none,multidevs=remap \
		-device virtio-serial-pci -device virtserialport,name=rnicemu -initrd initramfs -append \
		"console=ttyS0 quiet panic=-1 cryptomgr.notests no_timer_check RNICEMU_GUEST=$1 RNICEMU_NICS=1" \
		<>"keys$1" >>"console$1" 2>&1 &
	qemu_pid[$1]=$!
}

# has_booted NUMBER TIMES: a client may also print its failure, as a reboot takes its regions away.
has_booted() {
	kill -0 "${qemu_pid[$1]}" || fail "QEMU has ended: $(<"console$1")"
	[[ $(grep -Ec 'client: [0-9]+ 0x' "console$1") == "$2" ]] || { sleep 0.2 && false; }
}

has_written() {
	(($(counter "$1" rx_write_requests) > $2))
}

# is_at_work NUMBER TIMES_BOOTED
is_at_work() {
	local nic=mlx5_$(($1 - 1))
	wait_until has_booted "$1" "$2"
	equal "$(rnicemu show qps | grep -Ec "^$nic .* RC +RTS ")" 2
	wait_until has_written $nic "$(counter $nic rx_write_requests)"
}

is_empty() {
	[[ $(objects "$1") == '0 0 0' ]] || { sleep 0.2 && false; }
}

# comes_back_from LINE TIMES_BOOTED
comes_back_from() {
	echo "$1" >keys1
	wait_until is_empty mlx5_0
	is_at_work 1 "$2"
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
	start_daemon --nic "mlx5,pci=$scratch/nic1" --nic "mlx5,pci=$scratch/nic2" --strict
	idle=$(descriptors)
	start_qemu 1
	start_qemu 2
	is_at_work 1 1
	is_at_work 2 1
	grep -q memfd:memory-backend "/proc/$daemon_pid/maps"

	comes_back_from 'echo c >/proc/sysrq-trigger' 2
	[[ ! ${TEST_FULL:-} ]] || comes_back_from '/run/rnicemu/busybox reboot -f' 3
	kill -KILL "${qemu_pid[1]}"
	wait_until is_empty mlx5_0
	if [[ ${TEST_FULL:-} ]]; then
		start_qemu 1
		is_at_work 1 1
		kill -KILL "${qemu_pid[1]}"
	fi

	is_at_work 2 1
	kill -KILL "${qemu_pid[2]}"
	wait_until is_empty mlx5_1
	wait_until has_let_go "$idle"
}

[[ ${TEST_FULL:-} ]] || kernels=("${kernels[-1]}")
for kernel in "${kernels[@]}"; do
	check "$kernel: a guest that crashes or is killed at work leaves nothing, and harms no other" \
		nothing_is_left_behind "$kernel"
done
finish
