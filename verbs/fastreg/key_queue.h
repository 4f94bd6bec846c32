/* The kernel's own QP, on which it runs the work requests that change keys. One for each NIC. */
#pragma once

#include "verbs/abi/command.h"
#include "verbs/fastreg/page_list.h"

/* All that the NIC sees of the queues. It is contiguous on the bus. */
struct key_queue_memory {
	uint8_t sq[256];
	uint8_t cqe[64];
	uint32_t qp_record[2], cq_record[2];
};

struct key_queue {
	uint32_t uar, cqn, qpn;
	const void *vendor; /* of the QP's configuration */
	struct umem umem;
	struct key_queue_memory *memory;
	struct umem list; /* the driver's, for a request whose entries do not fit its WQE */
};

struct key_request {
	uint32_t key;
	const struct page_list *list; /* to register; NULL to invalidate */
	uint32_t new_key;
	unsigned int access;
};

/* Runs the request to its completion. It lets go of the NIC's lock meanwhile. */
int key_queue_run(struct command *cmd, const struct key_request *request);
void key_queue_free(struct device *dev);

#define KEY_QUEUE_BUS(queue, member) \
	mtt_translate(&(queue)->umem.mtt, offsetof(struct key_queue_memory, member))
