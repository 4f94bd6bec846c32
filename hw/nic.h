/* One NIC: its objects, its port and the loop that serves them. */
#pragma once

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/queue.h>

#include "hw/counters.h"
#include "hw/host.h"
#include "hw/model.h"
#include "util/id_table.h"
#include "util/timer.h"
#include "wire/link.h"

struct cq;
struct engine;
struct faults;
struct nic;
struct qp;
struct srq;

#define NIC_NAME_SIZE 64
#define QPN_GSI 1

/* What the NIC tells its kernel driver. Called from any thread, under the NIC's lock. */
struct nic_interrupts {
	void (*completion)(struct cq *cq);
	void (*cq_event)(struct cq *cq, enum ibv_event_type type);
	void (*qp_event)(struct qp *qp, enum ibv_event_type type);
	void (*srq_event)(struct srq *srq, enum ibv_event_type type);
	void (*device_event)(struct nic *nic, enum ibv_event_type type);
	/* The QP enters or leaves the state in which posting a receive needs qp_ring(). */
	void (*qp_flushing)(struct qp *qp, bool flushing);
	/* A datagram for QP1, whose payload lasts until this returns. It must not send. */
	void (*mad)(struct nic *nic, const struct route *route, const struct packet *packet);
};

struct nic_config {
	char name[NIC_NAME_SIZE];
	struct model model; /* a row of the table, with the user's overrides */
	struct link_config link;
	uint64_t seed;
	bool strict;
};

struct nic {
	struct nic_config config;
	const struct model *model;
	const struct engine *engine;
	const struct nic_interrupts *interrupts;
	struct host *host;
	pthread_mutex_t lock;
	pthread_mutex_t turnstile; /* held while waiting for `lock`, which keeps that fair */

	struct link *link;
	const struct link_info *port;
	bool port_down;
	bool dead; /* after a device fatal event */

	struct id_table qps, cqs, srqs;
	struct mkeys *mkeys;
	struct faults *faults; /* NULL while no rule is set */
	bool tracing;
	uint64_t counters[COUNTER_COUNT];
	struct refusal why; /* the latest refusal by a key or an engine */

	struct timers timers;
	uint64_t now; /* as of nic_lock(), or the start of this round of nic_run() */
	TAILQ_HEAD(, qp) runnable;
	TAILQ_HEAD(, qp) acking; /* owe only an ACK or a NAK, which waits for no burst */
	LIST_HEAD(, cq) written_cqs;
	LIST_HEAD(, peer) peers;
	LIST_HEAD(, group) groups;
	uint32_t group_count, attachments;
	struct burst *burst;
};

int nic_init(struct nic *nic, const struct nic_config *config, const struct engine *engine,
	     struct host *host, const struct nic_interrupts *interrupts, struct refusal *why);
/* Its objects are gone by now. */
void nic_fini(struct nic *nic);

/* Everything else in hw/ needs the lock. */
void nic_lock(struct nic *nic);
/* Finishes queued DMA, and tells the host when nic_run() is next needed. */
void nic_unlock(struct nic *nic);

/* Runs due timers and serves a bounded number of bursts. True if more is ready at once. */
bool nic_run(struct nic *nic);
/* Takes a bounded batch of packets from the socket. True if there were any. */
bool nic_poll(struct nic *nic);
/* Makes the queued DMA writes, then raises the completion interrupts that are due. */
void nic_sync(struct nic *nic);

void nic_set_port(struct nic *nic, bool up);
/* Every QP goes to the error state, and stays there. */
void nic_fail(struct nic *nic);

/* Shows a refusal, after the names of the NIC and of `object`, which may be NULL. */
void nic_report(struct nic *nic, owner_t owner, const char *object, const struct refusal *why);
/* Both start the line with the NIC's name. */
void nic_explain(struct nic *nic, owner_t owner, enum note_kind kind, const char *name,
		 const char *format, ...) PRINTF(5, 6);
/* `object` follows the name: "QP 0x11a", or NULL. */
void nic_vexplain(struct nic *nic, owner_t owner, enum note_kind kind, const char *name,
		  const char *object, const char *format, va_list args) PRINTF(6, 0);

static inline void nic_count(struct nic *nic, enum counter counter)
{
	nic->counters[counter]++;
}
