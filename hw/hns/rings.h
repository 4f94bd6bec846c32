/* What the hns engine keeps for each queue. */
#pragma once

#include "hw/engine/ring.h"
#include "hw/hns/queues.h"

struct hns_qp {
	struct wqe_ring sq, rq;
	struct wqe_ring ext; /* only its place and depth count: each WQE names its entries */
	enum hns_list_end list_end;
	bool sig_all;
	bool bind_in_header;
	const char *owner_bit_advice;
	uint64_t doorbell; /* the SQ's latest */
	bool has_doorbell; /* none has been missed since */
	/* What the SQ's record held at the last reset, for as long as it still does; or 0. */
	uint16_t stale_index;

	/* For --strict. */
	uint8_t *slot_history; /* a byte for each SQ slot, or NULL */
	uint32_t next_ext;
	bool next_ext_unknown;
};

#define HNS_SRQ_READ_AHEAD 16

struct hns_srq {
	struct wqe_ring wqes;
	struct wqe_ring indexes; /* of slots in `wqes` */
	struct mtt index_memory;
	uint16_t index_mask;	 /* of the index in a doorbell */
	uint16_t doorbell_index; /* what doorbells have announced, for an SRQ with no record */
	enum hns_list_end list_end;
	/* Entries of `indexes`, from its `fetched` on, that have been read ahead. */
	uint8_t ahead_first, ahead_count;
	uint32_t ahead[HNS_SRQ_READ_AHEAD];
};

struct hns_cq {
	/* A consumer index that came by doorbell, which a CQ with a record ignores. */
	bool has_ignored_consumer;
	uint32_t ignored_consumer;
};

extern const struct engine hns_engine;

/* The `guess` for ring_peek(), when at most `max` entries are wanted. */
uint32_t hns_entries_to_guess(const struct wqe_ring *ring, uint32_t max);

/* The chip uses a doorbell's index only modulo twice the depth. */
static inline uint32_t hns_doorbell_lead(const struct wqe_ring *sq, uint64_t doorbell,
					 uint32_t index)
{
	return (field_get_le(&doorbell, db_producer) - index) & (2 * sq->depth - 1);
}

/* Whether the SQ's record still counts the WQEs from before a reset, which nobody clears. */
bool hns_sq_record_is_stale(struct qp *qp);

/* For a QP that nobody is posting to: --strict compares its last doorbell with its record. */
void hns_retire_doorbell(struct qp *qp);

int hns_set_up_qp(struct qp *qp, const struct qp_config *config, const void *vendor,
		  struct refusal *why);
int hns_set_up_srq(struct srq *srq, const struct srq_config *config, const void *vendor,
		   struct refusal *why);
int hns_set_up_cq(struct cq *cq, const void *vendor, struct refusal *why);
void hns_write_uar(const struct uar *uar, uint32_t offset, const void *data, size_t size);
int hns_fetch_send(struct qp *qp, unsigned int max, struct refusal *why);
int hns_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why);
int hns_fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why);
int hns_srq_posted(struct srq *srq, struct refusal *why);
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
