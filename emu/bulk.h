/*
 * The scheduler wakes a thread where its waker runs, so the two NICs of a bulk transfer over
 * loopback would take turns on one CPU. Instead a NIC that mostly sends keeps to one half of the
 * CPUs, and one that mostly receives to the other. The receiver also polls while packets keep
 * coming, since to wake it there would cost the sender an interrupt.
 */
#pragma once

#include "hw/nic.h"

/* All zeros to begin with. */
struct bulk_placement {
	enum bulk_role {
		BULK_NEITHER,
		BULK_SENDER,
		BULK_RECEIVER
	} role;
	uint64_t since, sent, received; /* the start of this period, and the counters then */
	uint64_t received_at, rests_until;
};

/* Moves the calling thread if the NIC's role has changed. */
void bulk_place(struct bulk_placement *placement, const struct nic *nic, uint64_t now);
/* After each look at the link, with no lock held. True if the next should come with no sleep. */
bool bulk_poll(struct bulk_placement *placement, bool received);
