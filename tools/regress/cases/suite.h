/* The regression suite: its cases, and what they share. */
#pragma once

#include "tools/regress/flow.h"

/*
 * Requests that take every ring of a 16-WR queue around at least once, also where WQEs differ in
 * size or keep their SGEs in a ring of their own.
 */
#define LAP 256

#define MELLANOX 0x02c9
#define HISILICON 0x19e5

struct test_case {
	char *name;
	void (*run)(struct rig_dev *dev, const struct test_case *test);
	/* For `run` to interpret. */
	struct setup setup;
	const struct flow_operation *operation;
	unsigned int value;

	const char *environment; /* NAME=VALUE, or NULL */
	const char *nic_keys;	 /* what an emulated NIC must be configured with, or NULL */
	uint32_t vendor_id;	 /* 0: for every device */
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
void add_variant_cases(void);

/* Ends the case, because the library or the device lacks something. */
_Noreturn void suite_skip(const char *format, ...) PRINTF(1, 2);
/* Records something on which devices may rightly differ, for comparing two runs. */
void suite_observe(const char *format, ...) PRINTF(1, 2);
/* A case that stays silent for too long counts as hung. A flow's batches call this. */
void suite_progress(void);

/* support.c */

/* For a verb's result. NULL skips the case if errno means "not supported", and fails it if not. */
void skip_if_lacking(const void *object, const char *what);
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
