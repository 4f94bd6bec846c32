/*
 * One NIC, as a front end sees it. The device allocates, validates and owns every object. A front
 * end names objects by number and memory by bus address, and is trusted no more than a guest.
 *
 * The commands are in hw/queues.h, hw/keys.h, hw/port.h and hw/faults.h. One that fails changes
 * nothing, and returns the negative errno of the refusal that it leaves in `why`. A query or a
 * destruction that the caller knows cannot fail may pass NULL for that.
 */
#pragma once

#include <infiniband/verbs.h>

#include "hw/counters.h"
#include "hw/host.h"
#include "hw/model.h"
#include "wire/link.h"

struct nic;

#define NIC_NAME_SIZE 64
/* In place of an object's number. */
#define NO_OBJECT UINT32_MAX

struct nic_config {
	char name[NIC_NAME_SIZE];
	struct model model; /* a row of the table, with the user's overrides */
	/* What drivers are told, if that is not `model`, which is enforced. Else it has no name. */
	struct model advertised;
	uint64_t seed;
	bool strict;
};

static inline const struct model *advertised_model(const struct nic_config *config)
{
	return config->advertised.name ? &config->advertised : &config->model;
}

enum nic_event_kind {
	NIC_EVENT_COMPLETION, /* an armed CQ has a new entry */
	NIC_EVENT_CQ,
	NIC_EVENT_QP,
	NIC_EVENT_SRQ,
	NIC_EVENT_DEVICE, /* of the port, or a fatal one */
	/* A QP enters or leaves ERR, in which a posted receive needs nic_poll_qp(). */
	NIC_EVENT_FLUSH_START,
	NIC_EVENT_FLUSH_END,
	NIC_EVENT_CALL_RULE, /* a FAULT_CALL rule has been set */
	NIC_EVENT_STATUS,    /* address_lost, removed or removals has changed in nic_query() */
};

struct nic_event {
	enum nic_event_kind kind;
	enum ibv_event_type type; /* of a CQ's, a QP's, an SRQ's or the device's event */
	uint32_t number;	  /* of the queue */
	void *cookie;		  /* that the queue was created with */
};

/* What the NIC asks of its front end: from any thread, and under the NIC's lock. */
struct front_end_ops {
	/* It must give the NIC no command. */
	void (*event)(void *front_end, const struct nic_event *event);
	/* Optional. A datagram for QP1, whose payload lasts until this returns. It must not send.
	 */
	void (*mad)(void *front_end, const struct route *route, const struct packet *packet);
	/*
	 * Optional. An SRQ that has no doorbell record is about to be found short of receives, so a
	 * front end that learns of doorbells late must pass on those that it has.
	 */
	void (*flush_doorbells)(void *front_end, void *srq_cookie);
	/*
	 * For an MKEY_ON_DEMAND key: makes the range, whose address counts from the key's start,
	 * present and contiguous at `*bus`. Returns 1 if that took a fault, and 0 if it was mapped.
	 * It must not wait: after -EAGAIN the NIC serves its other QPs, and asks again later.
	 */
	int (*page_fault)(void *front_end, void *key_cookie, const struct page_request *request,
			  uint64_t *bus, struct refusal *why);
};

/* `host` and `link` must outlive the NIC. */
struct nic *nic_new(const struct nic_config *config, struct host *host, struct link *link);
/* Before the first command. */
void nic_attach(struct nic *nic, const struct front_end_ops *ops, void *front_end);
/* Its objects are gone by now. */
void nic_free(struct nic *nic);
/* It never changes, so this needs no lock. */
const struct nic_config *nic_config(const struct nic *nic);
/* What a round with one small message writes to; see util/prefetch.h. */
void nic_prefetch(const struct nic *nic);

/* Everything else in hw/ needs the lock. */
void nic_lock(struct nic *nic);
/* Finishes queued DMA, and tells the host when nic_run() is next needed. */
void nic_unlock(struct nic *nic);

/* Runs due timers and serves a bounded number of bursts. True if more is ready at once. */
bool nic_run(struct nic *nic);
/* Takes a bounded batch of packets from the link. True if there were any. */
bool nic_poll(struct nic *nic);

struct nic_status {
	bool port_down;
	bool address_lost; /* a fault rule asks the front end to take the port's address away */
	bool dead;	   /* after a fatal event or a removal, from which on it creates nothing */
	bool removed;
	uint32_t removals; /* so far, for one may be over before the front end looks */
	uint32_t qps, cqs, srqs;
};

struct nic_status nic_query(const struct nic *nic);
/* Puts a NIC back to work once it is no longer removed, and its objects have been destroyed. */
void nic_restart(struct nic *nic);
uint64_t nic_counter(const struct nic *nic, enum counter counter);
/* For a packet that the front end discards. */
void nic_count_drop(struct nic *nic, enum counter counter);
/* While this is on, the host is given trace events. */
void nic_set_tracing(struct nic *nic, bool on);
/* Adds a front end's event. The thread that turns tracing on and off needs no lock for this. */
void nic_trace(struct nic *nic, struct trace_event event);

enum nic_object {
	NIC_QP,
	NIC_CQ,
	NIC_SRQ,
	NIC_MKEY, /* by index, which is a key without its tag */
};

/* EBUSY while a queue or a key is in the PD, or a queue uses the CQ or the SRQ. */
int nic_check_pd_unused(const struct nic *nic, uint32_t pd, struct refusal *why);
int nic_check_cq_unused(const struct nic *nic, uint32_t cqn, struct refusal *why);
int nic_check_srq_unused(const struct nic *nic, uint32_t srqn, struct refusal *why);

/* The lowest number in use from `first` on, or NO_OBJECT. The lock may be dropped between calls. */
uint32_t nic_next_object(const struct nic *nic, enum nic_object kind, uint32_t first);

/* Shows a refusal, after the names of the NIC and of `object`: "QP 0x11a", or NULL. */
void nic_report(struct nic *nic, owner_t owner, const char *object, const struct refusal *why);
/* Shows a line that refuses nothing, after the NIC's name. It may run over several lines. */
void nic_explain(struct nic *nic, owner_t owner, enum note_kind kind, const char *name,
		 const char *format, ...) PRINTF(5, 6);
