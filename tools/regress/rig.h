/*
 * A test rig: the verbs boilerplate that the regression suite and the project's own tests share.
 * Nothing here returns an error; a step that goes wrong ends the test through rig_fail(). Nothing
 * needs freeing either, as each test is a process.
 *
 *	struct rig_config config = rig_defaults(IBV_QPT_RC);
 *	config.attr.rnr_retry = 0;
 *	struct rig_pair pair = rig_pair(rig_open("mlx5_0"), rig_open("hns_0"), &config);
 *	rig_post_op(pair.a, IBV_WR_SEND, 100);
 *	rig_expect(pair.a->cq, IBV_WC_RNR_RETRY_EXC_ERR);
 */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "util/base.h"

#define RIG_PORT 1
#define RIG_QKEY 0x11223344
#define RIG_GRH_SIZE 40
#define RIG_ACCESS                                                                   \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC)

/* Supplied by the program that links the rig. */
_Noreturn void rig_fail(const char *format, ...) PRINTF(1, 2);

/* For a verb that returns an error number. */
#define RIG_OK(call) rig_ok(call, #call)
/* For a verb that returns an object or NULL. Yields the object. */
#define RIG_NEW(call) ((__typeof__(call))rig_new(call, #call))
void rig_ok(int err, const char *call);
void *rig_new(void *object, const char *call);

/* Devices */

struct rig_dev {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_device_attr attr;
	struct ibv_port_attr port;
	int gid_index; /* RoCE v2, and IPv4 if there is one */
	union ibv_gid gid;
};

/* The device of that name, or the first for NULL. */
struct ibv_device *rig_find(const char *name);
/* A new context and PD on rig_find(name). */
struct rig_dev *rig_open(const char *name);
/* The same around a context that the caller opened, as with mlx5dv_open_device(). */
struct rig_dev *rig_adopt(struct ibv_context *context);
struct ibv_cq *rig_cq(struct rig_dev *dev, int entries);
struct ibv_srq *rig_srq(struct rig_dev *dev, uint32_t max_wr, uint32_t max_sge);
struct ibv_ah_attr rig_path(const struct rig_dev *from, const struct rig_dev *to);
/* A handle for rig_path(). NULL, with errno set, if it is refused. */
struct ibv_ah *rig_try_ah(const struct rig_dev *from, const struct rig_dev *to);

enum {
	RIG_CONTEXT,
	RIG_PD,
	RIG_MR,
	RIG_AH,
	RIG_CQ,
	RIG_SRQ,
	RIG_QP,
	RIG_XRC,
	RIG_KINDS,
};

struct rig_kind {
	const char *name;
	/* NULL, with errno set, if it is refused. A QP comes with a CQ of its own. */
	void *(*make)(struct rig_dev *dev);
	int (*destroy)(void *object);
};

extern const struct rig_kind rig_kinds[RIG_KINDS];

/* Memory */

struct rig_buf {
	uint8_t *data;
	size_t size;
	struct ibv_mr *mr;
};

/* Fresh zeroed pages, registered with `access` (usually RIG_ACCESS). */
struct rig_buf rig_buf(struct rig_dev *dev, size_t size, int access);
struct ibv_sge rig_sge(const struct rig_buf *buf, size_t offset, uint32_t length);
/* Writes a pattern that depends on the seed, never repeats and has no zero byte. */
void rig_fill(void *data, size_t size, uint64_t seed);
/* These fail, naming the first wrong byte, unless the data is as expected. */
void rig_check_fill(const void *data, size_t size, uint64_t seed);
void rig_check_zero(const void *data, size_t size);
void rig_check_same(const char *what, const void *data, const void *expected, size_t size);

/* Queue pairs */

struct rig_config {
	/*
	 * Each end gets the device's PD and, where send_cq is NULL, a CQ of its own; a NULL recv_cq
	 * means the send CQ. With send_ops_flags set, rig_post() goes through ibv_wr_*.
	 */
	struct ibv_qp_init_attr_ex init;
	/* For every transition. The destination QP, and all of the path but its SL, are the peer's.
	 */
	struct ibv_qp_attr attr;
	size_t buf_size;   /* 0: no buffer */
	bool own_srq;	   /* of init.cap's receive sizes; implied by XRC_RECV without init.xrcd */
	bool list_setters; /* ibv_wr_set_*_list even for one SGE */
	/* In place of ibv_create_qp_ex(), if set. */
	struct ibv_qp *(*create_qp)(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
};

struct rig_end {
	struct rig_dev *dev;
	struct rig_config config; /* init.cap is what the provider granted */
	struct ibv_qp *qp;
	struct ibv_qp_ex *qpx; /* NULL without send_ops_flags */
	struct ibv_cq *cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_xrcd *xrcd; /* if it is the end's own */
	struct rig_buf buf;
	struct rig_end *peer;
	struct ibv_ah *ah; /* UD: leads to the peer */
};

struct rig_pair {
	struct rig_end *a, *b;
};

/*
 * 64 WRs and 4 SGEs each way, no inline data, a 64 KiB buffer; the active MTU, all remote access,
 * 16 outstanding reads, a 1 s ACK timeout, 7 retries of each kind.
 */
struct rig_config rig_defaults(enum ibv_qp_type type);
/* The send_ops_flags for every SEND, RDMA and atomic opcode that the type has. */
uint64_t rig_send_ops(enum ibv_qp_type type);

/* A QP in RESET. The first returns NULL, with errno set, if the QP is refused. */
struct rig_end *rig_try_end(struct rig_dev *dev, const struct rig_config *config);
struct rig_end *rig_end(struct rig_dev *dev, const struct rig_config *config);
/* Destroys the QP and what rig_end() made for it. */
void rig_end_destroy(struct rig_end *end);
/* The configuration for the other end of a QP like this. */
struct rig_config rig_mirror(const struct rig_config *config);
/* One transition, with the attributes that it requires; RTR needs `peer`. Returns the error. */
int rig_try_move(struct rig_end *end, enum ibv_qp_state state);
void rig_move(struct rig_end *end, enum ibv_qp_state state);
/* As ibv_query_qp() reports it. */
enum ibv_qp_state rig_state(struct rig_end *end);
/* Makes them peers and takes both from RESET to RTS. */
void rig_connect(struct rig_end *a, struct rig_end *b);
/* Two connected ends, on two devices or twice the same. If `a` is XRC_SEND, `b` is XRC_RECV. */
struct rig_pair rig_pair(struct rig_dev *a, struct rig_dev *b, const struct rig_config *config);

/* Work */

/* A signalled request aimed at the peer and, if it is RDMA or atomic, the start of its buffer. */
struct ibv_send_wr rig_wr(const struct rig_end *end, enum ibv_wr_opcode opcode,
			  struct ibv_sge *sges, int count);
/* Posts a list through the end's interface. The first returns the error. */
int rig_try_post(struct rig_end *end, struct ibv_send_wr *wr);
void rig_post(struct rig_end *end, struct ibv_send_wr *wr);
/* Adds one request between the caller's ibv_wr_start() and its end. */
void rig_build(struct rig_end *end, const struct ibv_send_wr *wr);
/* Posts rig_wr() with one SGE at the start of the end's buffer. */
void rig_post_op(struct rig_end *end, enum ibv_wr_opcode opcode, uint32_t length);
/* These post to the SRQ if the end has one. The last uses the end's buffer. */
int rig_try_post_recv(struct rig_end *end, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
void rig_post_recv_sges(struct rig_end *end, uint64_t wr_id, struct ibv_sge *sges, int count);
void rig_post_recv(struct rig_end *end, uint64_t wr_id, size_t offset, uint32_t length);

/* Waiting */

/* How long the waits below last before they fail: 20 s unless changed. */
extern uint64_t rig_patience;
/* Once set, as by a signal handler, any wait that pauses fails with this text. */
extern const char *_Atomic rig_futile;

/* Whether a completion came within `limit` nanoseconds. */
bool rig_poll(struct ibv_cq *cq, struct ibv_wc *wc, uint64_t limit);
/* The next completion. The second fails unless it has that status. */
struct ibv_wc rig_wait(struct ibv_cq *cq);
struct ibv_wc rig_expect(struct ibv_cq *cq, enum ibv_wc_status status);
/* Fails if the CQ holds a completion now. */
void rig_expect_empty(struct ibv_cq *cq);
/* Whether `fd` became readable within `limit` nanoseconds. */
bool rig_readable(int fd, uint64_t limit);
/* The CQ of the channel's next event, which is acknowledged. */
struct ibv_cq *rig_wait_cq_event(struct ibv_comp_channel *channel);
/* The next asynchronous event, acknowledged. Fails unless it has that type. */
struct ibv_async_event rig_expect_event(struct rig_dev *dev, enum ibv_event_type type);

/* For any other condition: `for (struct rig_timer t = rig_timer(limit); !done && rig_tick(&t);)` */
struct rig_timer {
	uint64_t start, limit;
};

struct rig_timer rig_timer(uint64_t limit);
/* Pauses, for longer as the wait goes on. False once the time is up. */
bool rig_tick(struct rig_timer *timer);
