/* The hns engine's state, as the kernel driver sets it up. */
#pragma once

#include <stdatomic.h>

#include "hw/engine/engine.h"
#include "hw/hns/format.h"
#include "hw/mem/mtt.h"

struct nic;

/* A ring that the library fills. Its indexes count modulo 2^16, as its record does. */
struct hns_ring {
	const struct mtt *memory;
	struct record record;
	const _Atomic uint32_t *counter; /* stands in for a missing record */
	uint32_t offset;
	uint32_t depth; /* a power of two; 0 if the queue does not exist */
	uint8_t shift;	/* of an entry's size */
	uint16_t head;	/* as last read */
	uint16_t next;	/* to fetch */
};

/*
 * The extended SGE ring, which holds what does not fit a send WQE. Releases 30 to 34 came with
 * and without a least size, so `count` may start at the smaller one: it becomes `padded_count` if
 * the library turns out not to wrap there.
 */
struct hns_ext_ring {
	uint32_t offset;
	uint32_t count, padded_count;
};

/* How a library's receive lists end. */
enum hns_list_end {
	HNS_END_ZEROS,
	HNS_END_SPARE, /* always, with HNS_END_LENGTH */
	HNS_END_KEY,   /* with HNS_END_LKEY, beside whatever length was there */
};

struct hns_qp {
	struct hns_ring sq, rq;
	struct hns_ext_ring ext;
	enum hns_list_end list_end;
	bool sig_all;
	bool old_bind;
	uint8_t sl;
	_Atomic uint64_t *doorbell; /* the UAR word; NULL for the kernel's QP */

	/* For --strict. */
	uint8_t *slot_history; /* a byte for each SQ slot, or NULL */
	uint32_t next_ext;
	bool next_ext_unknown;
};

#define HNS_SRQ_READ_AHEAD 16

struct hns_srq {
	struct hns_ring indexes; /* of slots in `wqes` */
	const struct mtt *wqes;
	uint8_t wqe_shift;
	enum hns_list_end list_end;
	/* Entries of `indexes`, from its `next` on, that have been read ahead. */
	uint8_t ahead_first, ahead_count;
	uint32_t ahead[HNS_SRQ_READ_AHEAD];
};

struct hns_cq {
	const struct mtt *memory;
	struct record record;
	uint32_t cqe_size;
	_Atomic uint64_t *arm_latch; /* the latest arming doorbell, or 0 */

	bool armed, solicited_only;
	uint32_t arm_events;   /* cq->events when it was armed */
	uint32_t arm_consumer; /* on the scale of cq->producer */

	/* A consumer index that came by doorbell, which a CQ with a record ignores. */
	bool has_ignored_consumer;
	uint32_t ignored_consumer;
};

extern const struct engine hns_engine;

/* Reads the record now: 0 or -EFAULT. */
int hns_record_read(struct nic *nic, const struct record *record, uint32_t *value);

/*
 * Copies up to `max` posted entries from ring->next on, and returns how many; the caller advances
 * `next`. It reads the record only when it knows of no entry, or for `refresh`. `name` starts
 * nic->why.
 */
int hns_ring_peek(struct nic *nic, struct hns_ring *ring, const char *name, bool refresh,
		  uint8_t *buf, unsigned int max);

static inline uint16_t hns_ring_known(const struct hns_ring *ring)
{
	return ring->head - ring->next;
}

/* Queues a read of `length` bytes from `start` in a ring of `size` bytes at `offset`. */
int hns_read_wrapped(struct nic *nic, const struct mtt *memory, uint32_t offset, uint32_t size,
		     uint32_t start, uint8_t *buf, uint32_t length);
/* Sets nic->why, and returns -EFAULT. */
int hns_unreadable(struct nic *nic, const char *name);

/*
 * For a QP that nobody is posting to: --strict compares its last doorbell with its record. Then
 * the doorbell is forgotten, so that it is not held against a later use of the QP number.
 */
void hns_retire_doorbell(struct qp *qp);

int hns_fetch_send(struct qp *qp, unsigned int max);
int hns_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max);
int hns_fetch_srq(struct srq *srq, struct recv_wr **wr);
void hns_write_cqe(struct cq *cq, const struct completion *completion);
int hns_cq_unread(struct cq *cq);
bool hns_cq_armed(struct cq *cq, struct cq_arm *arm);
