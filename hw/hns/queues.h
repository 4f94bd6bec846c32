/* What a driver must know of a HiSilicon chip's queues, beyond hw/queues.h. */
#pragma once

#include "hw/hns/format.h"
#include "hw/queues.h"

/* The extended SGE ring, which holds what does not fit a send WQE. */
struct hns_ext_ring {
	uint32_t offset;
	uint32_t count;
};

/* How a queue's receive lists end. */
enum hns_list_end {
	HNS_END_ZEROS,
	HNS_END_SPARE, /* always, with HNS_END_LENGTH */
	HNS_END_KEY,   /* with HNS_END_LKEY, beside whatever length was there */
};

struct hns_qp_config {
	struct hns_ext_ring ext;
	enum hns_list_end list_end; /* of its SRQ's receives too */
	bool sig_all;
	bool bind_in_header; /* a window's type and rights are in the first word of the WQE */
	/* A string that lasts, or NULL: it ends the line about SGEs that are short by the owner
	 * bit. */
	const char *owner_bit_advice;
};

/* The ring of an SRQ's srq_config holds its WQEs, but the record counts entries of `indexes`. */
struct hns_srq_config {
	struct mtt indexes; /* the slot of each posted WQE, in order */
	enum hns_list_end list_end;
	bool wraps_index; /* its doorbells count modulo the depth, and one slot stays unused */
};
