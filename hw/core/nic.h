/* What the parts of the device share. No front end includes this. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <sys/queue.h>

#include "hw/port.h"
#include "hw/queues.h"
#include "util/fair_queue.h"
#include "util/id_table.h"
#include "util/timer.h"

struct cq;
struct faults;
struct qp;
struct srq;

/* What fault rules have taken away. */
struct nic_outage {
	bool port, address, device;
};

struct nic {
	struct nic_config config;
	const struct model *model;
	const struct engine *engine;
	struct host *host;
	const struct front_end_ops *front_end_ops;
	void *front_end;
	void *firmware; /* the vendor's, where it has one */
	struct burst *burst;
	struct journal *journal;

	struct link *link;
	const struct link_info *port;
	struct gid_entry *gids; /* gid_tbl_len of them */
	struct nic_outage outage;
	bool no_carrier;
	bool port_down; /* for either of those */
	bool dead;	/* after a device fatal event, or a removal */
	uint32_t removals;

	struct id_table pds, xrcds, uars, qps, cqs, srqs;
	struct qp *qp1; /* while it is NULL, the front end takes management datagrams itself */
	uint32_t reserved_qps, reserved_cqs;
	struct mkeys *mkeys;
	LIST_HEAD(, dm) dms;
	uint32_t dc_connections; /* the number of the latest */
	struct faults *faults;	 /* NULL while no rule is set */
	bool tracing;
	LIST_HEAD(, peer) peers;
	LIST_HEAD(, group) groups;
	uint32_t group_count, attachments;

	/* Each round writes to the rest, which therefore shares no cache line with the above. */
	_Alignas(CACHE_LINE) _Atomic uintptr_t recent_qps[2]; /* only for nic_prefetch() */
	pthread_mutex_t lock;
	pthread_mutex_t turnstile; /* held while waiting for `lock`, which keeps that fair */
	struct timers timers;
	uint64_t now; /* as of nic_lock(), or the start of this round of nic_run() */
	struct fair_queue runnable;
	TAILQ_HEAD(, qp) acking; /* owe only an ACK or a NAK, which waits for no burst */
	LIST_HEAD(, cq) written_cqs;
	uint64_t counters[COUNTER_COUNT];
};

/* Makes the queued DMA writes, then raises the completion events that are due. */
void nic_sync(struct nic *nic);

void nic_set_outage(struct nic *nic, struct nic_outage outage);
void nic_set_carrier(struct nic *nic, bool present);
/* A process's NIC that has failed is removed, and comes back. A guest's driver sees to its own. */
void nic_recover(struct nic *nic);
/* Every QP goes to the error state, and stays there. */
void nic_fail(struct nic *nic);

/* The QP has had a packet, and so is likely to have a part in the next round. */
void nic_note_receiver(struct nic *nic, const struct qp *qp);

static inline void nic_raise(struct nic *nic, struct nic_event event)
{
	nic->front_end_ops->event(nic->front_end, &event);
}

/* As nic_explain(), with `object` after the NIC's name: "QP 0x11a", or NULL. */
void nic_vexplain(struct nic *nic, owner_t owner, enum note_kind kind, const char *name,
		  const char *object, const char *format, va_list args) PRINTF(6, 0);

/* Whether --strict applies to a guest's kernel, which gives the device its lists itself. */
static inline bool nic_checks_guest(const struct nic *nic)
{
	return nic->config.strict && nic->port->kind == LINK_GUEST;
}

static inline void nic_count(struct nic *nic, enum counter counter)
{
	nic->counters[counter]++;
}
