/* Gathers transfers to and from clients, so that few system calls carry many of them. */
#pragma once

#include <limits.h>
#include <sys/uio.h>

#include "emu/mem/realign.h"
#include "verbs/process.h"

/* Targets with transfers of one kind waiting. */
#define DMA_BATCHES 8
/* A batch of data and one of completions fit one system call together, after the exec guard. */
#define DMA_BATCH_VECTORS ((IOV_MAX - 1) / 2)

struct dma_target {
	struct process *process;
	bool is_arena; /* every address is in process->rings, and is only written to */
	bool by_file;  /* process_vm_* is denied, so all goes through /proc/pid/mem */
};

/* The bytes of a batch from `start` on have this origin. */
struct dma_part {
	size_t start;
	struct dma_origin origin;
};

struct dma_batch {
	struct dma_target *target;
	unsigned int locals, remotes, part_count;
	size_t length;
	struct dma_part parts[DMA_BATCH_VECTORS];
	union {
		struct iovec guarded_local[IOV_MAX];
		struct {
			struct iovec local_guard, local[IOV_MAX - 1];
		};
	};
	union {
		struct iovec guarded_remote[IOV_MAX];
		struct {
			struct iovec remote_guard, remote[IOV_MAX - 1];
		};
	};
};

struct dma_batches {
	unsigned int count;
	struct dma_batch batches[DMA_BATCHES];
};

struct dma_copies {
	size_t used;
	uint8_t bytes[32 * KiB];
};

struct dma_failure {
	struct dma_origin origin;
	struct refusal why;
};

/* All zeros, with `host` set, is an empty queue. */
struct dma_queue {
	struct host *host;
	struct dma_batches reads, writes, completions;
	struct dma_copies write_copies, completion_copies;
	struct realigner realigner;

	/* These outlast the flushes that a full queue makes by itself. */
	const void *unread; /* the place of the first byte that could not be read, or NULL */
	struct refusal read_failure;
	bool withholding;
	uint32_t first_withheld; /* a step */
	unsigned int failure_count;
	struct dma_failure failures[DMA_STEPS_MAX]; /* one for each stream that has lost a write */
};

void dma_prefetch(const struct dma_queue *queue);
void dma_queue_read(struct dma_queue *queue, struct dma_target *target, uint64_t address, void *buf,
		    size_t length);
void dma_queue_write(struct dma_queue *queue, struct dma_target *target, uint64_t address,
		     const void *buf, size_t length, unsigned int flags);
/* A read that fails leaves zeros, and sets `unread`. */
void dma_flush_reads(struct dma_queue *queue);
void dma_flush_writes(struct dma_queue *queue);
/* As host_ops describes. */
bool dma_take_loss(struct dma_queue *queue, struct dma_loss *loss);
