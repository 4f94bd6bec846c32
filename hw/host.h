/* All that the NIC knows of the machine around it. Every call is made under the NIC's lock. */
#pragma once

#include "util/refusal.h"

struct host;

/* The id of the client that an object belongs to, which the NIC only passes back. 0 is nobody. */
typedef uint32_t owner_t;

enum trace_point {
	TRACE_DOORBELL,
	TRACE_WQE,
	TRACE_TRANSLATE,
	TRACE_TX,
	TRACE_RX,
	TRACE_CQE,
	TRACE_STATE,
	TRACE_POST, /* these two are a front end's */
	TRACE_CM,
};

/* One step of a request through the NIC. */
struct trace_event {
	enum trace_point point;
	uint64_t time;
	owner_t owner;
	uint32_t qpn;
	/* TRACE_WQE and TRACE_CQE: which request, so that a reader can pair them. */
	uint32_t index;
	bool is_recv;
	const char *text;
};

/*
 * An aligned word of this size is never seen half written, nor read half changed, if it lies in one
 * transfer, or in successive ones that continue each other both on the bus and in their buffers.
 */
#define DMA_WORD sizeof(uint64_t)

enum dma_flag {
	/* The word that holds the last byte becomes visible after everything written before it. */
	DMA_RELEASE = 1 << 0,
	/* `buf`, of at most DMA_COPY_MAX bytes, is copied at once and need not last. */
	DMA_COPY = 1 << 1,
	/* Lands after all other writes of this sync, in order among its kind. Implies DMA_COPY. */
	DMA_COMPLETION = 1 << 2,
};

#define DMA_COPY_MAX 256

/* The device gives the host at most this many steps between two calls of take_loss(). */
#define DMA_STEPS_MAX 1024

/* On whose behalf writes are made. */
struct dma_origin {
	/* Once a write of a stream is lost, so are its later ones. NULL for writes of no stream. */
	const void *stream;
	uint32_t step; /* rises from one packet or completion to the next */
};

/* An access to on-demand memory. */
struct page_request {
	uint64_t address, length;
	uint64_t ahead; /* bytes that follow in the same buffer, and are likely to be next */
	bool write;
};

/* Queued writes that were not done. */
struct dma_loss {
	uint32_t step;
	/*
	 * The completions from this step on were kept back, since they might report lost data as
	 * placed. Otherwise the step's own write failed, and `why` is as for read_failure().
	 */
	bool withheld;
	struct refusal why;
};

struct host_ops {
	/*
	 * Both only queue the transfer, and `buf` must last until the sync, though the host may act
	 * sooner. They give -EFAULT, and queue nothing more, at a bus address with no page.
	 */
	int (*dma_read)(struct host *host, uint64_t bus, void *buf, size_t length);
	int (*dma_write)(struct host *host, uint64_t bus, const void *buf, size_t length,
			 unsigned int flags);
	/*
	 * Performs the queued reads, in order, and leaves queued writes where they are. -EFAULT if
	 * a read since the last call could not be done because the memory behind it is gone.
	 */
	int (*sync_reads)(struct host *host);
	/* Performs the queued writes, in order. */
	void (*sync_writes)(struct host *host);
	/*
	 * These two are NULL in a host whose queued transfers cannot fail. After sync_reads() has,
	 * this gives the first byte that was not read, in its `buf`. The code in `why` is ESRCH if
	 * the memory's owner has ended, which needs no line.
	 */
	const void *(*read_failure)(struct host *host, struct refusal *why);
	/* After sync_writes(), gives each loss once. When it returns false, all streams go on. */
	bool (*take_loss)(struct host *host, struct dma_loss *loss);

	uint64_t (*now)(struct host *host);
	/* Lets `duration` pass with the NIC frozen. Only a fault rule asks for this. */
	void (*stall)(struct host *host, uint64_t duration);
	/* nic_run() is next needed at `deadline`: 0 for at once, or NEVER. */
	void (*reschedule)(struct host *host, uint64_t deadline);

	/* `line` may hold several lines. */
	void (*explain)(struct host *host, owner_t owner, enum note_kind kind, const char *name,
			const char *line);
	void (*trace)(struct host *host, const struct trace_event *event);
};

struct host {
	const struct host_ops *ops;
	struct dma_origin origin; /* the device sets it before it queues writes */
};
