#include "hw/core/nic.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/journal.h"
#include "hw/core/port.h"
#include "hw/core/qp.h"
#include "hw/fault/match.h"
#include "hw/mem/mkey.h"
#include "hw/transport/burst.h"
#include "hw/transport/response.h"
#include "util/prefetch.h"

/* Each is at most one burst, so a round keeps the lock for well under a millisecond. */
#define TURNS_PER_ROUND 8
#define MAX_XRCDS (1U << 20)
#define MAX_UARS (1U << 20)

struct nic *nic_new(const struct nic_config *config, struct host *host, struct link *link)
{
	struct nic *nic = xzalloc_aligned(_Alignof(struct nic), sizeof(*nic));
	const struct model *model = &nic->config.model;

	*nic = (struct nic){
		.config = *config,
		.model = model,
		.engine = config->model.engine,
		.host = host,
		.link = link,
		.port = link_info(link),
		.gids = xzalloc(config->model.gid_tbl_len * sizeof(*nic->gids)),
		.mkeys = mkeys_new(),
		.burst = xzalloc_aligned(_Alignof(struct burst), sizeof(*nic->burst)),
		.journal = journal_new(),
	};
	link_attach(link, &port_link_ops, nic);
	pthread_mutex_init(&nic->lock, NULL);
	pthread_mutex_init(&nic->turnstile, NULL);
	id_table_init(&nic->pds, 1, model->max_pd);
	id_table_init(&nic->xrcds, 1, MAX_XRCDS);
	id_table_init(&nic->uars, 0, MAX_UARS);
	id_table_init(&nic->qps, model->first_qpn, model_qp_numbers(model) - model->first_qpn);
	id_table_init(&nic->cqs, 0, MIN(model->max_cq + RESERVED_QUEUES, QUEUE_NUMBERS));
	id_table_init(&nic->srqs, 1, model_srq_numbers(model) - 1);
	fair_queue_init(&nic->runnable);
	TAILQ_INIT(&nic->acking);
	return nic;
}

void nic_attach(struct nic *nic, const struct front_end_ops *ops, void *front_end)
{
	nic->front_end_ops = ops;
	nic->front_end = front_end;
}

void nic_free(struct nic *nic)
{
	faults_clear(nic);
	mkeys_free(nic->mkeys);
	id_table_fini(&nic->pds);
	id_table_fini(&nic->xrcds);
	id_table_fini(&nic->uars);
	id_table_fini(&nic->qps);
	id_table_fini(&nic->cqs);
	id_table_fini(&nic->srqs);
	pthread_mutex_destroy(&nic->lock);
	pthread_mutex_destroy(&nic->turnstile);
	free(nic->journal);
	free(nic->burst);
	free(nic->gids);
	free(nic);
}

const struct nic_config *nic_config(const struct nic *nic)
{
	return &nic->config;
}

struct nic_status nic_query(const struct nic *nic)
{
	return (struct nic_status){
		.port_down = nic->port_down,
		.address_lost = nic->outage.address,
		.dead = nic->dead,
		.removed = nic->outage.device && nic->port->kind != LINK_GUEST,
		.removals = nic->removals,
		.qps = nic->qps.count,
		.cqs = nic->cqs.count,
		.srqs = nic->srqs.count,
	};
}

uint64_t nic_counter(const struct nic *nic, enum counter counter)
{
	return nic->counters[counter];
}

void nic_count_drop(struct nic *nic, enum counter counter)
{
	nic_count(nic, counter);
}

void nic_set_tracing(struct nic *nic, bool on)
{
	nic->tracing = on;
}

uint32_t nic_next_object(const struct nic *nic, enum nic_object kind, uint32_t first)
{
	const struct id_table *const tables[] = {
		[NIC_QP] = &nic->qps,
		[NIC_CQ] = &nic->cqs,
		[NIC_SRQ] = &nic->srqs,
		[NIC_MKEY] = &nic->mkeys->table,
	};

	return id_table_next(tables[kind], &first) ? first : NO_OBJECT;
}

void nic_note_receiver(struct nic *nic, const struct qp *qp)
{
	uintptr_t latest = nic->recent_qps[0];

	if (latest == (uintptr_t)qp)
		return;
	atomic_store_explicit(&nic->recent_qps[0], (uintptr_t)qp, memory_order_relaxed);
	atomic_store_explicit(&nic->recent_qps[1], latest, memory_order_relaxed);
}

void nic_prefetch(const struct nic *nic)
{
	uintptr_t start = (uintptr_t)nic->recent_qps;
	const size_t qp_start = offsetof(struct qp, state);

	prefetch_range(start, (uintptr_t)&nic->counters[COUNTER_rx_atomic_requests] - start);
	link_prefetch(nic->link);
	burst_prefetch(nic->burst);
	journal_prefetch(nic->journal);
	for (size_t i = 0; i < ARRAY_SIZE(nic->recent_qps); i++)
		prefetch_range(nic->recent_qps[i] + qp_start, sizeof(struct qp) - qp_start);
}

void nic_lock(struct nic *nic)
{
	pthread_mutex_lock(&nic->turnstile);
	pthread_mutex_lock(&nic->lock);
	pthread_mutex_unlock(&nic->turnstile);
	nic->now = nic->host->ops->now(nic->host);
}

static bool has_work(const struct nic *nic)
{
	return fair_queue_first(&nic->runnable) || !TAILQ_EMPTY(&nic->acking);
}

static uint64_t next_timer(const struct nic *nic)
{
	uint64_t own = timers_next(&nic->timers), link = link_deadline(nic->link);

	return MIN(own, link);
}

void nic_unlock(struct nic *nic)
{
	nic_sync(nic);
	nic->host->ops->reschedule(nic->host, has_work(nic) ? 0 : next_timer(nic));
	pthread_mutex_unlock(&nic->lock);
}

void nic_sync(struct nic *nic)
{
	journal_sync(nic);
	cq_notify_written(nic);
}

static void send_acks(struct nic *nic)
{
	for (struct qp *qp; (qp = TAILQ_FIRST(&nic->acking));)
		response_send_ack(qp);
}

bool nic_poll(struct nic *nic)
{
	bool any = link_poll(nic->link);

	send_acks(nic);
	return any;
}

bool nic_run(struct nic *nic)
{
	nic->now = nic->host->ops->now(nic->host);
	if (next_timer(nic) <= nic->now) {
		/* A response that is already in the socket came in time, however late we are. */
		link_poll(nic->link);
		link_release(nic->link, nic->now);
		send_acks(nic);
		timers_expire(&nic->timers, nic->now);
	}
	send_acks(nic);
	for (int turn = 0; turn < TURNS_PER_ROUND && fair_queue_first(&nic->runnable); turn++) {
		struct qp *qp = container_of(fair_queue_first(&nic->runnable), struct qp, runnable);

		fair_queue_remove(&nic->runnable, &qp->runnable);
		if (qp_serve(qp))
			qp_schedule(qp);
		send_acks(nic);
	}
	nic_sync(nic);
	return has_work(nic);
}

static void update_port(struct nic *nic)
{
	bool down = nic->outage.port || nic->no_carrier;

	if (nic->port_down == down || nic->dead)
		return;
	nic->port_down = down;
	link_set_down(nic->link, down);
	if (down)
		nic_count(nic, COUNTER_link_downed);
	nic_raise(nic,
		  (struct nic_event){ .kind = NIC_EVENT_DEVICE,
				      .type = down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE });
}

void nic_set_carrier(struct nic *nic, bool present)
{
	nic->no_carrier = !present;
	update_port(nic);
}

/* Nothing is flushed: a card that is gone writes no completions. */
static void remove_device(struct nic *nic)
{
	nic->dead = true;
	nic->removals++;
	nic_raise(nic, (struct nic_event){ .kind = NIC_EVENT_STATUS });
}

void nic_set_outage(struct nic *nic, struct nic_outage outage)
{
	struct nic_outage before = nic->outage;

	nic->outage = outage;
	if (outage.device && !before.device && nic->port->kind == LINK_GUEST)
		nic_fail(nic);
	else if (outage.device && !before.device)
		remove_device(nic);
	else if (outage.device != before.device || outage.address != before.address)
		nic_raise(nic, (struct nic_event){ .kind = NIC_EVENT_STATUS });
	update_port(nic);
}

void nic_recover(struct nic *nic)
{
	if (nic->dead && nic->port->kind != LINK_GUEST)
		remove_device(nic);
}

void nic_restart(struct nic *nic)
{
	nic->dead = false;
	update_port(nic);
}

void nic_fail(struct nic *nic)
{
	struct qp *qp;

	if (nic->dead)
		return;
	nic->dead = true;
	nic_raise(nic,
		  (struct nic_event){ .kind = NIC_EVENT_DEVICE, .type = IBV_EVENT_DEVICE_FATAL });
	ID_TABLE_FOREACH(qp, &nic->qps)
		qp_set_state(qp, IBV_QPS_ERR);
}

void nic_vexplain(struct nic *nic, owner_t owner, enum note_kind kind, const char *name,
		  const char *object, const char *format, va_list args)
{
	char line[4096];
	int start = snprintf(line, sizeof(line), "%s%s%s: ", nic->config.name, object ? " " : "",
			     object ? object : "");

	vsnprintf(line + start, sizeof(line) - start, format, args);
	nic->host->ops->explain(nic->host, owner, kind, name, line);
}

void nic_explain(struct nic *nic, owner_t owner, enum note_kind kind, const char *name,
		 const char *format, ...)
{
	va_list args;

	va_start(args, format);
	nic_vexplain(nic, owner, kind, name, NULL, format, args);
	va_end(args);
}

void nic_report(struct nic *nic, owner_t owner, const char *object, const struct refusal *why)
{
	char line[2 * sizeof(why->text)];

	snprintf(line, sizeof(line), "%s%s%s: %s", nic->config.name, object ? " " : "",
		 object ?: "", why->text);
	nic->host->ops->explain(nic->host, owner, why->kind, why->name, line);
}
