/* The regression suite: its cases, and what they share. */
#pragma once

#include "tools/regress/cases/watch/watch.h"
#include "tools/regress/flow.h"

/*
 * Requests that take every ring of a 16-WR queue around at least once, also where WQEs differ in
 * size or keep their SGEs in a ring of their own.
 */
#define LAP 256

#define MELLANOX 0x02c9
#define HISILICON 0x19e5

/* In no mask or set of flags of any release. */
#define UNKNOWN_BIT (1U << 30)

struct test_case {
	char *name;
	void (*run)(struct rig_dev *dev, const struct test_case *test);
	/* For `run` to interpret. */
	struct setup setup;
	const struct flow_operation *operation;
	unsigned int value;

	const char *environment[2]; /* NAME=VALUE, or NULL */
	const char *nic_keys;	    /* what an emulated NIC must be configured with, or NULL */
	uint32_t vendor_id;	    /* 0: for every device */
	bool checks_leaks; /* all that the libraries allocate in it must be freed by its end */
};

/* A transport and a posting interface, named as in "rc/wr-list". */
struct variant {
	const char *name;
	enum ibv_qp_type type;
	enum interface interface;
};

/* The first is rc/post, and the last has no name. */
extern const struct variant variants[];

/* Adds a case with the variant's default setup. The result is for the caller to adjust at once. */
struct test_case *suite_add(void (*run)(struct rig_dev *, const struct test_case *),
			    const struct variant *variant, const char *name, ...) PRINTF(3, 4);
/* Adds a copy of the case `name` as "PREFIX/name". */
struct test_case *suite_copy(const char *prefix, const char *name);

/* Each file adds its cases. */
void add_ring_cases(void);
void add_size_cases(void);
void add_refusal_cases(void);
void add_completion_cases(void);
void add_srq_cases(void);
void add_window_cases(void);
void add_teardown_cases(void);
void add_object_cases(void);
void add_lifetime_cases(void);
void add_thread_cases(void);
void add_error_cases(void);
void add_limit_cases(void);
void add_argument_cases(void);
void add_attribute_cases(void);
void add_polling_cases(void);
void add_region_cases(void);
void add_variant_cases(void);

/* Ends the case, because the library or the device lacks something. */
_Noreturn void suite_skip(const char *format, ...) PRINTF(1, 2);
/* Records something on which devices may rightly differ, for comparing two runs. */
void suite_observe(const char *format, ...) PRINTF(1, 2);
/* A case that stays silent for too long counts as hung. A flow's batches call this. */
void suite_progress(void);

/* support.c */

/* Skips the case if errno means "not supported", and fails it if not. */
_Noreturn void skip_for_errno(const char *what);

/* For a verb's result. */
static inline void skip_if_lacking(const void *object, const char *what)
{
	if (!object)
		skip_for_errno(what);
}

/* Skips the case unless the transport, the interface and the kinds of queue exist. */
void require(struct rig_dev *dev, const struct setup *setup);
/* require(), then flow_open() with both ends on the device. */
struct flow *open_flow(struct rig_dev *dev, const struct setup *setup);
/* The most inline data, up to `most`, that a QP which is otherwise like this can be given. */
uint32_t inline_limit(struct rig_dev *dev, const struct setup *setup, uint32_t most);
/* Fails if an asynchronous event reports an error. */
void expect_no_error_event(struct rig_dev *dev);
const struct flow_operation *operation_named(const char *name);
/* A signalled request of that kind, in one SGE. */
struct flow_request plain(const char *operation, uint32_t length);
/* A case that runs a few laps of every kind of request. */
void run_mix(struct rig_dev *dev, const struct test_case *test);

/* A function that the suite cannot link, as some builds lack it. The case is skipped on those. */
#define LATE(library, name) ((__typeof__(&(name)))require_function(library, #name))
#define LIBIBVERBS "libibverbs.so.1"
void *require_function(const char *library, const char *name);
/* Whether a real kernel drives the device. If not, this removes the process's fault rules. */
bool is_under_linux(struct rig_dev *dev);
/* Sets a fault rule for this process, or skips the case if the device is not an emulated one. */
void require_fault(struct rig_dev *dev, const char *format, ...) PRINTF(2, 3);

/* These fail unless the two are equal. The second is for error numbers. */
void check_value(const char *what, uint64_t got, uint64_t want);
void check_error(const char *what, int got, int want);

/* steps.c */

/* Keys differ in their low byte from one registration to the next, and so does this from `key`. */
uint32_t stale_key(uint32_t key);
/* Moves both rings on by some amount, and leaves the batching to the caller. */
void warm_up(struct flow *flow);
/* SENDs that no receive awaits. On a reliable connection they stay outstanding. */
void post_doomed(struct flow *flow, unsigned int count);
/* Receives that no message is meant for, and their completions once the QP has failed. */
void post_idle_receives(struct flow *flow, unsigned int count);
void expect_flushed_receives(struct flow *flow, unsigned int count);
void expect_refused_receive(struct rig_end *end, struct ibv_recv_wr *list,
			    const struct ibv_recv_wr *refused, const char *what);
/* Both queues take as many requests as they were granted, and refuse one more. */
void expect_exact_room(struct flow *flow);

/* Sends a message between two ends that have buffers, checks it and returns its receive's
 * completion. */
struct ibv_wc expect_delivery(struct rig_end *sender, uint64_t seed);

struct remote_right {
	int access;
	enum ibv_wr_opcode opcode; /* one that needs it */
};

/* The last has no access. */
extern const struct remote_right remote_rights[];

/* Works on `remote`, whose key is an rkey and whose bytes are at `memory`, and checks the effect.
 */
void expect_access(struct rig_end *end, enum ibv_wr_opcode opcode, struct ibv_sge remote,
		   uint8_t *memory, enum ibv_wc_status status);
/* NULL, with errno set, if it is refused. */
struct ibv_srq *try_xrc_srq(struct ibv_pd *pd, struct ibv_xrcd *xrcd, struct ibv_cq *cq);
