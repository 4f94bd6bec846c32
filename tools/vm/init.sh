#!/busybox sh
# shellcheck shell=dash
# The guest's first process: loads the drivers, makes a root of this machine's files, and becomes
# the agent. RNICEMU_GUEST and RNICEMU_NICS come from the kernel's command line.

# The end of the first process is a panic, whose trace would only hide the cause.
fail() {
	echo "rnicemu-init: $*"
	stty sane <&2 # waits for the console to drain
	echo b >/proc/sysrq-trigger
	sleep 60
}

# Like modprobe, it takes MODULE.PARAMETER=VALUE from the kernel's command line.
load() {
	local module parameters

	while read -r module; do
		parameters=''
		case $cmdline in
		*" $module."*)
			parameters=$(grep -oE " $module\\.([^ \"]|\"[^\"]*\")*" /proc/cmdline |
				cut -d. -f2- | tr '\n' ' ') ;;
		esac
		insmod "/boot/$module.ko" "$parameters" || fail "cannot load $module"
	done <"/boot/$1"
}

# wait_for WHAT COMMAND...
wait_for() {
	local what="$1" tries=600
	shift

	until "$@"; do
		tries=$((tries - 1))
		[ $tries -gt 0 ] || fail "$what"
		usleep 50000
	done
}

has_netdev() {
	netdev=$(ls "/sys/class/infiniband/$1/device/net" 2>/dev/null)
}

is_active() {
	grep -q ACTIVE "/sys/class/infiniband/$1/ports/1/state"
}

# The first entries of the table are enough, and each read is slow.
has_roce_v2_gid() {
	local port=/sys/class/infiniband/mlx5_0/ports/1 index gid

	for index in 0 1 2 3 4 5 6 7; do
		read -r gid <"$port/gids/$index" || continue
		[ "$gid" = "$1" ] && grep -q v2 "$port/gid_attrs/types/$index" && return
	done 2>/dev/null
	return 1
}

start_nics() {
	local number=0 nic

	load drivers
	while [ "$number" -lt "$RNICEMU_NICS" ]; do
		nic=mlx5_$number
		[ -d "/sys/class/infiniband/$nic" ] ||
			fail "there is no $nic: its probe failed, or the kernel lacks MLX5_INFINIBAND"
		wait_for "$nic has no network interface; the kernel needs MLX5_CORE_EN" has_netdev "$nic"
		[ "$number" != 0 ] || ip address add "192.0.2.$RNICEMU_GUEST/24" dev "$netdev"
		ip link set "$netdev" up || fail "cannot bring up $netdev, the interface of $nic"
		number=$((number + 1))
	done
	wait_for "the port of mlx5_0 stays down" is_active mlx5_0
	wait_for "mlx5_0 has no RoCE v2 GID for 192.0.2.$RNICEMU_GUEST" has_roce_v2_gid \
		"$(printf 0000:0000:0000:0000:0000:ffff:c000:02%02x "$RNICEMU_GUEST")"
}

make_root() {
	load root
	mkdir /host /scratch /guest
	mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose host /host ||
		fail "cannot mount this machine's files; the kernel needs VIRTIO_PCI, NET_9P_VIRTIO and 9P_FS"
	mount -t tmpfs -o mode=755 scratch /scratch
	mkdir /scratch/upper /scratch/work
	mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work root /guest ||
		fail "cannot make the root writable; the kernel needs TMPFS and OVERLAY_FS"
	mount -t tmpfs -o mode=755 run /guest/run
	cp -a /rnicemu /lib/modules /guest/run
	cp /busybox /guest/run/rnicemu
	mkdir -p /guest/lib/modules
	mount -o bind /guest/run/modules /guest/lib/modules
}

# There is no udev to do this.
make_devices() {
	local port name

	mkdir /dev/shm /dev/pts
	mount -t tmpfs shm /dev/shm
	mount -t devpts pts /dev/pts
	mount -t debugfs debug /sys/kernel/debug
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr
	for port in /sys/class/virtio-ports/*; do
		read -r name <"$port/name" && [ "$name" = rnicemu ] && channel=/dev/${port##*/}
	done
	[ -n "$channel" ] || fail "there is no channel to rnicemu; the kernel needs VIRTIO_CONSOLE"
}

/busybox mkdir -p /bin /proc /sys /dev
/busybox mount -t proc proc /proc
/busybox --install -s /bin
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev || fail "cannot mount /dev; the kernel needs DEVTMPFS"
read -r cmdline </proc/cmdline
hostname "guest$RNICEMU_GUEST"
ip link set lo up
# Otherwise an IPv6 address, and its GID, would come a second after the link.
{ echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad; } 2>/dev/null

grep -qE 'modprobe\.blacklist=([^ ]*,)?mlx5[-_]core\b' /proc/cmdline || start_nics &
make_root
wait
make_devices
[ ! -e /rnicemu/bin/modprobe ] || echo /run/rnicemu/bin/modprobe >/proc/sys/kernel/modprobe
for folder in /dev /sys /proc; do
	mount -o move $folder /guest$folder
done
exec /busybox switch_root /guest /run/rnicemu/agent "$channel"
