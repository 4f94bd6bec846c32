/* What the hns engine keeps for each queue. */
#pragma once

#include "hw/engine/engine.h"
#include "hw/hns/queues.h"
#include "hw/mem/dma.h"

/* A ring that the library fills. Its indexes count modulo 2^16, as its record does. */
struct hns_ring {
	const struct mtt *memory;
	uint64_t record; /* 0 for an SRQ whose doorbells alone move `head` */
	uint32_t offset;
	uint32_t depth;	       /* a power of two; 0 if the queue does not exist */
	uint8_t shift;	       /* of an entry's size */
	uint16_t head;	       /* as last read */
	bool head_by_doorbell; /* so the record may not have caught up with it yet */
	uint16_t next;	       /* to fetch */
};

struct hns_qp {
	struct hns_ring sq, rq;
	struct hns_ext_ring ext;
	enum hns_list_end list_end;
	bool sig_all;
	bool old_bind;
	uint64_t doorbell; /* the SQ's latest */
	bool has_doorbell; /* none has been missed since */

	/* For --strict. */
	uint8_t *slot_history; /* a byte for each SQ slot, or NULL */
	uint32_t next_ext;
	bool next_ext_unknown;
};

#define HNS_SRQ_READ_AHEAD 16

struct hns_srq {
	struct hns_ring indexes; /* of slots in `wqes` */
	struct mtt index_memory;
	uint16_t index_mask; /* of the index in a doorbell */
	const struct mtt *wqes;
	uint32_t wqe_offset;
	uint8_t wqe_shift;
	enum hns_list_end list_end;
	/* Entries of `indexes`, from its `next` on, that have been read ahead. */
	uint8_t ahead_first, ahead_count;
	uint32_t ahead[HNS_SRQ_READ_AHEAD];
};

struct hns_cq {
	/* A consumer index that came by doorbell, which a CQ with a record ignores. */
	bool has_ignored_consumer;
	uint32_t ignored_consumer;
};

extern const struct engine hns_engine;

/* Reads the record now: 0 or -EFAULT. */
int hns_record_read(struct nic *nic, uint64_t record, uint32_t *value);

/*
 * Copies up to `max` posted entries from ring->next on, and returns how many; the caller advances
 * `next`. It reads the record first if `refresh` is set. A refusal calls the ring `name`.
 */
int hns_ring_peek(struct nic *nic, struct hns_ring *ring, const char *name, bool refresh,
		  uint8_t *buf, unsigned int max, struct refusal *why);

static inline uint16_t hns_ring_known(const struct hns_ring *ring)
{
	return ring->head - ring->next;
}

/* Old releases ring with an index modulo twice the depth, which is all that the chip uses. */
static inline uint32_t hns_doorbell_lead(const struct hns_ring *sq, uint64_t doorbell,
					 uint32_t index)
{
	return (field_get_le(&doorbell, db_producer) - index) & (2 * sq->depth - 1);
}

/* Queues a read of `length` bytes from `start` in a ring of `size` bytes at `offset`. */
int hns_read_wrapped(struct nic *nic, const struct mtt *memory, uint32_t offset, uint32_t size,
		     uint32_t start, uint8_t *buf, uint32_t length);
/* Returns -EFAULT. */
int hns_unreadable(const char *name, struct refusal *why);

/* For a QP that nobody is posting to: --strict compares its last doorbell with its record. */
void hns_retire_doorbell(struct qp *qp);

int hns_set_up_qp(struct qp *qp, const struct qp_config *config, const void *vendor,
		  struct refusal *why);
int hns_set_up_srq(struct srq *srq, const struct srq_config *config, const void *vendor,
		   struct refusal *why);
int hns_set_up_cq(struct cq *cq, struct refusal *why);
void hns_write_uar(const struct uar *uar, uint32_t offset, uint64_t doorbell);
int hns_fetch_send(struct qp *qp, unsigned int max, struct refusal *why);
int hns_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why);
int hns_fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why);
int hns_write_cqe(struct cq *cq, const struct completion *completion);
int hns_cq_unread(struct cq *cq, struct refusal *why);
/* An arming, or a new consumer index. */
void hns_ring_cq(struct cq *cq, uint64_t doorbell);

static inline struct sge hns_sge(const uint8_t *entry)
{
	return (struct sge){
		.addr = field_get_le64(entry, sge_addr),
		.length = field_get_le(entry, sge_length),
		.lkey = field_get_le(entry, sge_lkey),
	};
}
