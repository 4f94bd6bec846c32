/*
 * The objects that carry plain Ethernet. A frame leaves from an SQ. One that arrives passes the
 * flow tables, which name TIRs, and a TIR picks an RQ, by a hash over an RQT or directly.
 */
#pragma once

#include <infiniband/mlx5dv.h>

#include "hw/mlx5/fw/devx/scheduling.h"
#include "wire/ethernet.h"

/* An SQ, which uses its TIS, or an RQ. */
struct work_queue {
	struct fw_object object;
	struct firmware *fw;
	enum wq_state state;
	struct cq *cq;
	uint32_t pd, uidx; /* the PD may be NO_OBJECT */
	struct mtt buffer;
	uint32_t depth;
	uint8_t shift;
	uint64_t record;
	uint16_t fetched;
	bool flushes; /* once it has failed */
	/* It runs while an SQ has more than one turn could send, or an RQ holds back CQEs. */
	struct timer resume;

	/* An SQ's. */
	struct uar *uar;
	uint16_t rate_index;
	struct shaper *pacer; /* for that rate; NULL until it has had one */
	struct shaper *group; /* may be NULL */

	/* An RQ's. */
	bool strips_vlan;
	uint32_t counter_set;
	struct cqe_session *session; /* NULL unless its CQ compresses */
};

/* Its RQs go by number, so one that has been destroyed just takes no frames. */
struct rqt {
	struct fw_object object;
	uint32_t size, room;
	uint32_t rqns[];
};

/* It uses its transport domain, and then its RQT if it has one. */
struct tir {
	struct fw_object object;
	uint8_t context[IFC_SIZE(tirc)];
};

/* It uses the table that takes its misses. */
struct flow_table {
	struct fw_object object;
	uint8_t type, level;
	uint32_t size;
	LIST_HEAD(, flow_entry) entries; /* by rising index */
};

/* It uses its table. */
struct flow_group {
	struct fw_object object;
	uint32_t first, last;
	uint8_t mask[MATCH_SIZE];
};

/* By number, like the RQs of an RQT. */
struct flow_targets {
	uint32_t tir_count, counter_count;
	uint32_t tirs[1 << LOG_MAX_DESTINATIONS];
	uint32_t counters[1 << LOG_MAX_DESTINATIONS];
};

/* It uses its group, and then the table that it leads on to. */
struct flow_entry {
	struct fw_object object;
	LIST_ENTRY(flow_entry) link;
	uint32_t index;
	uint32_t tag;
	bool drops;
	uint8_t value[MATCH_SIZE];
	struct flow_targets targets;
};

struct flow_counter {
	struct fw_object object;
	struct traffic traffic;
};

/* A frame on its way through the flow tables. */
struct arrival {
	const uint8_t *bytes;
	size_t size;
	const struct frame_checks *checks;
	const struct fw_object *domain; /* its sender's transport domain, if it has looped back */
	uint8_t headers[MATCH_SIZE];	/* as flow entries match them */
	uint32_t flow_tag;
	uint32_t hash;
	uint8_t hash_type; /* as a CQE has it */
};

/* Executes what has been posted, or flushes it. */
void sq_run(struct work_queue *sq);
void rq_receive(struct work_queue *rq, const struct arrival *arrival);
void rq_flush(struct work_queue *rq);

/* The caller sets the frame's bytes, size, checks and domain. */
void fw_steer_frame(struct firmware *fw, struct arrival *arrival);
/* Whether the flow tables let a frame out. */
bool fw_lets_frame_out(struct firmware *fw, const uint8_t *frame, size_t size);
/* Sets the arrival's hash, as the TIR asks. */
void rss_hash(const struct tir *tir, struct arrival *arrival);

/* How many entries are posted and not fetched. A queue whose record is bad fails, and has none. */
uint16_t wq_waiting(struct work_queue *wq);
/* Reads `size` bytes from entry `index` on, which may wrap. */
int wq_read(const struct work_queue *wq, uint16_t index, void *buf, size_t size,
	    struct refusal *why);
/* Completes the entry at `fetched`. The caller has set what is particular to its side. */
void wq_complete(struct work_queue *wq, struct mlx5_cqe64 *cqe, uint8_t cqe_opcode);
/* Writes a CQE that is complete but for its owner bit. */
void wq_write_cqe(const struct work_queue *wq, const struct mlx5_cqe64 *cqe, bool failed);
/* Completes it with an error. `wqe_opcode` is that of a send. */
void wq_complete_in_error(const struct work_queue *wq, uint8_t wqe_opcode, uint8_t syndrome);
/* Moves to the error state, and explains why. */
void wq_fail(struct work_queue *wq, const struct refusal *why);

/* The fields of a CQE that mlx5dv.h leaves unnamed. */
static const struct field cqe_hash = { "rss_hash_result", 3, 31, 0 };
static const struct field cqe_hash_type = { "rss_hash_type", 4, 31, 24 };
static const struct field cqe_checksum = { "check_sum", 5, 31, 16 };

/* NULL if memory has run out. free() releases it. */
struct cqe_session *session_new(void);
/* Holds back a receive's CQE, to write it along with those like it that follow at once. */
void session_add(struct work_queue *rq, const struct mlx5_cqe64 *cqe);
/* Writes what is held back, if the queue has a session. */
void session_end(const struct work_queue *wq);

static inline void count_frames(struct traffic traffic[CASTS], const uint8_t *dmac, uint64_t frames,
				uint64_t octets)
{
	static const uint8_t everyone[ETH_ALEN] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
	enum cast cast = UNICAST;

	if (mac_is_multicast(dmac))
		cast = mac_equal(dmac, everyone) ? BROADCAST : MULTICAST;
	traffic[cast].packets += frames;
	traffic[cast].octets += octets;
}
