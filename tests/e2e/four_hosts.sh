#!/bin/bash
# Usage, as root of fresh user, network and PID namespaces: four_hosts.sh MODEL MPIRUN_ARGUMENT...
# Makes four hosts on a bridge, each with a daemon, and runs one rank on each. Leaves each NIC's
# counters in ./countersN. The namespaces and all that runs in them end with this script.
set -eu

# on HOST COMMAND...: HOST is 10.9.0.N.
on() {
	local n=${1##*.}
	shift
	RNICEMU_SOCKET=$scratch/host$n nsenter -t "$(<"$scratch/pid$n")" -n -u "$@"
}

# mpirun calls this in place of ssh.
if [[ $1 == --rsh ]]; then
	on "$2" rnicemu run ${RNICEMU_TEST_LIB_DIR:+--lib-dir "$RNICEMU_TEST_LIB_DIR"} -- \
		sh -c "${*:3}"
	exit
fi

export scratch=$PWD
model=$1
shift
ip link set lo up
ip link add switch up type bridge
ip addr add 10.9.0.254/24 dev switch
for n in 1 2 3 4; do
	mkfifo "ready$n"
	unshare -nu sh -c "hostname host$n; echo \$\$ >ready$n; exec sleep infinity" &
	cat "ready$n" >"pid$n"
	ip link add "port$n" up master switch type veth peer eth0 netns "$(<"pid$n")"
	on "$n" sh -ec "ip link set lo up; ip addr add 10.9.0.$n/24 dev eth0; ip link set eth0 up"
	on "$n" rnicemu daemon --detach --nic "$model,addr=10.9.0.$n"
done

mpirun --host 10.9.0.1,10.9.0.2,10.9.0.3,10.9.0.4 --bind-to none --mca plm_rsh_no_tree_spawn 1 \
	--mca plm_rsh_agent "bash $0 --rsh" "$@"
for n in 1 2 3 4; do
	on "$n" rnicemu show counters --json >"counters$n"
done
