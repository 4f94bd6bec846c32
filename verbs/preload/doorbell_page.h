/*
 * The memory through which the preload passes a context's doorbells to the daemon. A store to the
 * UAR is a store to plain memory, so the preload takes it from there when the provider returns.
 * The daemon trusts nothing here.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/base.h"

/* The most objects of one type in one context. */
#define HANDLE_LIMIT (1U << 20)

/* What a register holds once its doorbell has been taken. No provider writes this. */
#define NO_DOORBELL UINT64_MAX

/* A CPU combines stores to a device into lines of this size. A doorbell may be up to so many. */
#define COMBINED_LINE 64
#define MAX_DOORBELL_LINES 4
/* What the last word of a line holds once it has been taken. A WQE could, but only by intent. */
#define UNWRITTEN_LINE UINT64_C(0x9d3f6c1be4a7f285)

enum doorbell_kind {
	DOORBELL_SEND,
	DOORBELL_ARM,
	DOORBELL_SRQ,
	DOORBELL_KINDS,
};

#define DOORBELL_SLOTS 4

/* How a provider writes one kind of doorbell: as 64 bits, in the order in which they lie. */
struct doorbell_register {
	bool exists;
	uint32_t offset;	     /* in the context's UAR; each QP and CQ names its own */
	uint32_t more_slots, stride; /* further places, that far apart, where a doorbell may go */
	uint32_t lines; /* if not 0, a copy of the WQE in up to this many may stand for it */
	/* Where kinds share a register, this kind has `match` under `mask`. */
	uint64_t mask, match;
};

enum report_kind {
	REPORT_SEND,
	REPORT_SRQ,
	REPORT_OTHER,
	REPORT_RECEIVES, /* posted while some QP flushes; they have no doorbell */
};

/* What one call left in a register. */
struct doorbell_report {
	uint32_t kind; /* an enum report_kind */
	/* Another thread used the register meanwhile, so the call's own doorbell is unknown. */
	uint32_t overwritten;
	uint32_t handle;   /* of the QP or the SRQ */
	uint32_t receives; /* that the call posted to the SRQ */
	uint32_t offset;
	uint32_t lines; /* of the one doorbell, if it is a copy; they follow in the queue */
	uint64_t values[DOORBELL_SLOTS]; /* in each slot from the offset on; or NO_DOORBELL */
};

union report_slot {
	struct doorbell_report report;
	uint8_t line[COMBINED_LINE];
};

#define REPORT_QUEUE_SIZE 1024
#define CALL_COUNTERS 8192
/* Registers that lie closer than this share a counter of calls. */
#define REGISTER_SPACING 512

/* The halves of a counter of calls. */
#define CALL_UNDER_WAY UINT64_C(1)
#define CALL_BEGUN (UINT64_C(1) << 32)

/* One for each context, and sparse. The context's UAR follows it in the same memfd. */
struct doorbell_page {
	/* The preload sets this once it has wrapped the context; until then the daemon sweeps. */
	_Atomic uint32_t wrapped;
	_Atomic uint32_t flushing; /* QPs for which a posted receive needs a report */
	_Atomic uint32_t faulty;   /* a fault rule may fail posting verbs, so ask before each */
	uint32_t nic_index;
	uint32_t clock_khz;	 /* of the device clock, which follows CLOCK_MONOTONIC; 0 if none */
	uint32_t ring_allocator; /* an enum ring_allocator */
	struct doorbell_register registers[DOORBELL_KINDS];

	/* These are the clients' alone, and are here because a fork child shares the UAR. */
	_Alignas(CACHE_LINE) pthread_mutex_t queueing;
	uint32_t seen_consumed; /* spares most posts a look at the daemon's cache line */
	pthread_mutex_t arming;

	_Alignas(CACHE_LINE) _Atomic uint32_t produced;
	_Alignas(CACHE_LINE) _Atomic uint32_t consumed;
	/* A report's lines do not wrap, but run on past the end. */
	_Alignas(CACHE_LINE) union report_slot queue[REPORT_QUEUE_SIZE + MAX_DOORBELL_LINES];

	/* The clients write these: the calls that have begun on a register, and those still under
	 * way. */
	_Atomic uint64_t calls[CALL_COUNTERS];
	uint32_t offsets[HANDLE_LIMIT]; /* of the register of a QP or a CQ, by its handle */
};

/* Past the doorbell page, and aligned for any page size. */
#define UAR_BASE ((sizeof(struct doorbell_page) + 0xffff) & ~(size_t)0xffff)

static inline _Atomic uint64_t *doorbell_word(struct doorbell_page *page, uint32_t offset)
{
	return (void *)((char *)page + UAR_BASE + offset);
}

static inline _Atomic uint64_t *calls_of_register(struct doorbell_page *page, uint32_t offset)
{
	return &page->calls[offset / REGISTER_SPACING % CALL_COUNTERS];
}

static inline _Atomic uint64_t *line_end(struct doorbell_page *page, uint32_t offset, uint32_t line)
{
	return doorbell_word(page, offset + (line + 1) * COMBINED_LINE - sizeof(uint64_t));
}

/* It reads before it writes, so that an idle register stays in every cache. */
static inline uint64_t take_doorbell(struct doorbell_page *page, uint32_t offset)
{
	_Atomic uint64_t *word = doorbell_word(page, offset);

	return *word == NO_DOORBELL ? NO_DOORBELL : atomic_exchange(word, NO_DOORBELL);
}

/*
 * Fills in the report's offset and values. It works in place, since a copy of a report that was
 * just written, field by field, stalls the CPU.
 */
static inline void take_register(struct doorbell_page *page, uint32_t offset,
				 const struct doorbell_register *format,
				 struct doorbell_report *report)
{
	report->offset = offset;
	for (uint32_t slot = 0; slot < DOORBELL_SLOTS; slot++)
		report->values[slot] = slot <= format->more_slots ?
					       take_doorbell(page, offset + slot * format->stride) :
					       NO_DOORBELL;
}

/* The slot of the report's only doorbell; DOORBELL_SLOTS if it has none, or several. */
static inline uint32_t only_slot(const struct doorbell_report *report)
{
	uint32_t count = 0, last = 0;

	for (uint32_t slot = 0; slot < DOORBELL_SLOTS; slot++) {
		if (report->values[slot] != NO_DOORBELL) {
			count++;
			last = slot;
		}
	}
	return count == 1 ? last : DOORBELL_SLOTS;
}
