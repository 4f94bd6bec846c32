#include "emu/bulk.h"

#include <sched.h>
#include <unistd.h>

#define PERIOD (5 * MSEC)
/* 125 MB/s, which is far from filling a CPU. */
#define BULK_NS_PER_BYTE 8
#define DOMINANCE 4
/* Longer than the sender takes to prepare a burst. */
#define POLL_TIME (40 * USEC)
/* A program that keeps the CPU for this long does not yield, and only a wake-up preempts it. */
#define POLL_STALL (500 * USEC)
#define POLL_REST (100 * MSEC)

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

bool bulk_poll(struct bulk_placement *placement, bool received)
{
	uint64_t now;

	if (placement->role != BULK_RECEIVER)
		return false;
	now = monotonic_now();
	if (received)
		placement->received_at = now;
	if (now >= placement->received_at + POLL_TIME || now < placement->rests_until)
		return false;
	if (!received) {
		sched_yield();
		if (monotonic_now() >= now + POLL_STALL)
			placement->rests_until = now + POLL_REST;
	}
	return true;
}
