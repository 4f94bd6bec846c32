/*
 * The machine around a NIC in a unit test: a byte array for memory, a virtual clock, and a record
 * of what the NIC says. DMA waits for its sync, as the daemon's does, so that a missing one shows.
 */
#pragma once

#include <stdio.h>

#include "hw/nic.h"

#define TEST_HOST_QUEUED 64

struct test_transfer {
	uint8_t *to;
	const void *from;
	size_t length;
	bool is_completion;
	uint8_t copy[DMA_COPY_MAX];
};

struct test_transfers {
	unsigned int count;
	struct test_transfer queued[TEST_HOST_QUEUED];
};

/* A test sets the first group of fields, and zeroes the others, before test_host_start(). */
struct test_host {
	void *memory; /* bus addresses are offsets into it */
	size_t size;
	/* DMA outside the memory faults. With a guard, DMA this near either end aborts instead. */
	size_t guard;
	/* In place of the memory, for a test that has another. */
	int (*read)(uint64_t bus, void *buf, size_t length);
	int (*write)(uint64_t bus, const void *buf, size_t length, unsigned int flags);
	FILE *packet_log; /* while the NIC traces, gets "TIME tx|rx QPN PACKET" for each packet */

	struct host host;
	struct link *link;
	struct nic *nic;
	uint64_t deadline;

	unsigned int lines, findings;
	const char *last_name; /* of the last line, whatever its kind */
	char last_line[4096], last_finding[4096];
	unsigned int events[IBV_EVENT_WQ_FATAL + 1], completion_events;
	unsigned int read_syncs; /* that had something to do */

	struct test_transfers reads, writes;
};

/* The clock of every test host. */
extern uint64_t sim_now;

/* Makes the NIC. With a NULL `link` it has no socket, and is at 127.0.0.2. A failure aborts. */
void test_host_start(struct test_host *host, const struct nic_config *config,
		     const struct link_config *link);
/* The NIC's objects are gone by now. */
void test_host_stop(struct test_host *host);
/* Runs the NIC until it has nothing to do at once. The caller does not hold its lock. */
void test_host_run(struct test_host *host);
