#include "emu/bulk.h"

#include <sched.h>
#include <unistd.h>

#define PERIOD (5 * MSEC)
/* 125 MB/s, which is far from filling a CPU. */
#define BULK_NS_PER_BYTE 8
#define DOMINANCE 4

static void take_role(enum bulk_role role)
{
	enum bulk_role turn = BULK_SENDER;
	cpu_set_t cpus;

	if (sched_getaffinity(getpid(), sizeof(cpus), &cpus) || CPU_COUNT(&cpus) < 2)
		return;
	for (int cpu = 0; role && cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &cpus))
			continue;
		if (turn != role)
			CPU_CLR(cpu, &cpus);
		turn = turn == BULK_SENDER ? BULK_RECEIVER : BULK_SENDER;
	}
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

void bulk_place(struct bulk_placement *placement, const struct nic *nic, uint64_t now)
{
	uint64_t sent = nic_counter(nic, COUNTER_port_xmit_data) - placement->sent;
	uint64_t received = nic_counter(nic, COUNTER_port_rcv_data) - placement->received;
	uint64_t elapsed = now - placement->since;
	enum bulk_role role = BULK_NEITHER;

	if (elapsed < PERIOD)
		return;
	if (MAX(sent, received) * BULK_NS_PER_BYTE >= elapsed &&
	    MAX(sent, received) >= DOMINANCE * MIN(sent, received))
		role = sent > received ? BULK_SENDER : BULK_RECEIVER;
	if (role != placement->role)
		take_role(role);
	placement->role = role;
	placement->since = now;
	placement->sent += sent;
	placement->received += received;
}
