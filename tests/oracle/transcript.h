/*
 * Drawing a call's arguments from a seed, and printing it as one line:
 *
 *	ibv_create_cq cqe=100 comp_vector=!-1 -> EINVAL
 *	ibv_query_srq srq=srq0 -> ok max_wr=127 max_sge=1 srq_limit=0
 *
 * A `!` marks the odd argument: one at or past a limit, or plainly wrong. A call has at most one,
 * so that a difference names its cause.
 */
#pragma once

#include "util/base.h"

struct choices {
	const int64_t *values;
	size_t count;
};

#define OF(...)                                              \
	((struct choices){ (const int64_t[]){ __VA_ARGS__ }, \
			   sizeof((const int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t) })

void draw_from(uint64_t seed);
uint32_t below(uint32_t limit);
int64_t one_of(struct choices choices);

/* Starts a line. Each of the first `spread` arguments is the odd one once in `spread` calls. */
void call(const char *name, unsigned int spread);
/* Counts one more argument, and says whether it is to be the odd one. */
bool next_is_odd(void);
void show_arg(const char *name, bool odd, const char *format, ...) PRINTF(3, 4);
/* These draw an argument, and show it. */
int64_t arg(const char *name, struct choices usual, struct choices odd);
int64_t plain_arg(const char *name, struct choices usual);

/* These show how the call ended, and are true if it succeeded. */
bool result(int error);
bool result_of_status(long status); /* negative with errno */
bool result_of_pointer(const void *pointer);

void field(const char *name, const char *format, ...) PRINTF(2, 3);
void number_field(const char *name, int64_t value);
void bytes_field(const char *name, const void *bytes, size_t size);
#define FIELD(record, member) number_field(#member, (int64_t)(record).member)

/* Ends the sequence unless a call that it cannot do without has succeeded. */
#define MUST(condition) must(condition, #condition)
void must(bool succeeded, const char *what);
void end_line(void);
