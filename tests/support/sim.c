#include "tests/support/sim.h"

#include <stdlib.h>

#include "emu/config/rule.h"
#include "hw/core/trace.h"
#include "hw/engine/engine.h"
#include "hw/fault/set.h"
#include "wire/frame.h"

#define OWNER 1

static int fetch_send(struct qp *qp, unsigned int max, struct refusal *why)
{
	struct send_list *sends = &container_of(qp, struct sim_qp, qp)->sends;

	for (struct send_wr *wr; max && (wr = STAILQ_FIRST(sends)); max--) {
		STAILQ_REMOVE_HEAD(sends, link);
		qp_queue_send(qp, wr);
	}
	return !STAILQ_EMPTY(sends);
}

static int fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why)
{
	struct recv_list *receives = &container_of(qp, struct sim_qp, qp)->receives;
	struct recv_wr *wr = STAILQ_FIRST(receives);

	if (!wr)
		return 0;
	STAILQ_REMOVE_HEAD(receives, link);
	STAILQ_INSERT_TAIL(list, wr, link);
	return 1;
}

static int fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why)
{
	struct recv_list list = STAILQ_HEAD_INITIALIZER(list);
	int count = fetch_recv(&container_of(srq, struct sim_qp, srq)->qp, &list, 1, why);

	*wr = STAILQ_FIRST(&list);
	return count;
}

static int write_cqe(struct cq *cq, const struct completion *completion)
{
	container_of(cq, struct sim_cq, cq)->entries[cq->producer] = *completion;
	return 0;
}

static int cq_unread(struct cq *cq, struct refusal *why)
{
	return (int)cq->producer;
}

static const struct engine engine = {
	.fetch_send = fetch_send,
	.fetch_recv = fetch_recv,
	.fetch_srq = fetch_srq,
	.write_cqe = write_cqe,
	.cq_unread = cq_unread,
};

static void create_region(struct sim *sim)
{
	const uint64_t length = SIM_MEMORY - SIM_GUARD - SIM_GUARD;
	const uint64_t count = SIM_MEMORY >> SIM_PAGE_SHIFT;
	struct mkey_config config = {
		.title = "region",
		.tag = 0x5a,
		.access = ACCESS_RIGHTS,
		.valid = true,
		.iova = SIM_GUARD,
		.length = length,
		.mtt = { xzalloc(count * sizeof(uint64_t)), count, SIM_GUARD, length,
			 SIM_PAGE_SHIFT },
	};
	uint32_t key;

	for (size_t i = 0; i < count; i++)
		config.mtt.pages[i] = i << SIM_PAGE_SHIFT;
	if (nic_alloc_pd(sim->nic, &config.pd, NULL) ||
	    nic_create_mkey(sim->nic, &config, &key, NULL))
		abort();
	sim->region = mkey_entry(sim->nic, key, NULL);
}

struct sim *sim_new(uint64_t seed, const struct link_config *link)
{
	struct nic_config config = {
		.name = "sim",
		.model = *model_find("connectx5"),
		.seed = seed,
	};
	struct sim *sim = xzalloc(sizeof(*sim));

	config.model.engine = &engine;
	sim->host.memory = sim->memory;
	sim->host.size = SIM_MEMORY;
	sim->host.guard = SIM_GUARD;
	test_host_start(&sim->host, &config, link);
	sim->nic = sim->host.nic;
	create_region(sim);
	return sim;
}

void sim_free(struct sim *sim)
{
	uint32_t pd = sim->region->pd;

	for (struct sim_qp *next, *qp = LIST_FIRST(&sim->qps); qp; qp = next) {
		next = LIST_NEXT(qp, link);
		fetch_send(&qp->qp, UINT32_MAX, NULL);
		recv_list_free(&qp->receives);
		qp_remove(&qp->qp);
		srq_remove(&qp->srq);
		cq_remove(&qp->sent.cq);
		cq_remove(&qp->received.cq);
		free(qp);
	}
	nic_destroy_mkey(sim->nic, sim->region->key, NULL, NULL);
	nic_free_pd(sim->nic, pd, NULL);
	test_host_stop(&sim->host);
	free(sim);
}

void sim_fault(struct sim *sim, const char *format, ...)
{
	char text[FAULT_TEXT_SIZE];
	struct fault_rule rule;
	struct refusal why;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (fault_rule_parse(text, &rule, &why)) {
		fprintf(stderr, "%s\n", why.text);
		abort();
	}
	nic_lock(sim->nic);
	if (fault_add(sim->nic, &rule, 0, &why))
		abort();
	nic_unlock(sim->nic);
}

struct sim_qp *sim_qp(struct sim *sim, enum qp_type type)
{
	struct sim_qp *qp = xzalloc(sizeof(*qp));

	qp->sim = sim;
	qp->sent.cq = qp->received.cq = (struct cq){ .owner = OWNER, .depth = SIM_DEPTH };
	qp->qp = (struct qp){
		.owner = OWNER,
		.type = type,
		.pd = sim->region->pd,
		.send_cq = &qp->sent.cq,
		.recv_cq = &qp->received.cq,
		.attr = { .access = ACCESS_RIGHTS,
			  .mtu = 1024,
			  .qkey = SIM_QKEY,
			  .timeout = 14,
			  .retry_cnt = 7,
			  .rnr_retry = 7,
			  .min_rnr_timer = 12,
			  .max_rd_atomic = 16,
			  .max_dest_rd_atomic = 16 },
	};
	if (type == QP_XRC_TARGET) {
		qp->qp.send_cq = qp->qp.recv_cq = NULL;
		qp->srq.cq = &qp->received.cq;
	}
	qp->srq.pd = sim->region->pd;
	STAILQ_INIT(&qp->sends);
	STAILQ_INIT(&qp->receives);
	LIST_INSERT_HEAD(&sim->qps, qp, link);
	if (cq_add(sim->nic, &qp->sent.cq, NULL) || cq_add(sim->nic, &qp->received.cq, NULL) ||
	    srq_add(sim->nic, &qp->srq, NULL) || qp_add(sim->nic, &qp->qp, NULL))
		abort();
	qp_set_state(&qp->qp, IBV_QPS_INIT);
	return qp;
}

void sim_aim(struct sim_qp *qp, const struct gid *addr, uint32_t qpn)
{
	struct nic *nic = qp->sim->nic;

	nic_lock(nic);
	qp->qp.attr.route = (struct route){ .src = nic->port->addr, .dst = *addr };
	qp->qp.attr.dest_qpn = qpn;
	if (peer_join(&qp->qp, &qp->qp.attr.route, NULL))
		abort();
	qp_set_state(&qp->qp, IBV_QPS_RTR);
	qp_set_state(&qp->qp, IBV_QPS_RTS);
	nic_unlock(nic);
}

void sim_connect(struct sim_qp *a, struct sim_qp *b)
{
	a->qp.attr.rq_psn = b->qp.attr.sq_psn;
	b->qp.attr.rq_psn = a->qp.attr.sq_psn;
	sim_aim(a, &b->sim->nic->port->addr, b->qp.qpn);
	sim_aim(b, &a->sim->nic->port->addr, a->qp.qpn);
}

struct send_wr *sim_wr(struct sim_qp *qp, enum wr_opcode opcode, uint64_t addr, uint32_t length)
{
	struct send_wr *wr = send_wr_new(1, 0);

	wr->opcode = opcode;
	wr->flags = WR_SIGNALED;
	wr->rkey = qp->sim->region->key;
	wr->sge[0] = (struct sge){ addr, length, wr->rkey };
	return wr;
}

void sim_post(struct sim_qp *qp, struct send_wr *wr)
{
	nic_lock(qp->sim->nic);
	STAILQ_INSERT_TAIL(&qp->sends, wr, link);
	qp_ring(&qp->qp, RUNG_BY_DOORBELL);
	nic_unlock(qp->sim->nic);
}

void sim_post_recv(struct sim_qp *qp, uint64_t addr, uint32_t length)
{
	struct recv_wr *wr = recv_wr_new(1);

	wr->sge[0] = (struct sge){ addr, length, qp->sim->region->key };
	STAILQ_INSERT_TAIL(&qp->receives, wr, link);
}

static struct envelope envelope_from(const struct sim *sim, const struct gid *src)
{
	return (struct envelope){
		.route = { .src = *src, .dst = sim->nic->port->addr, .src_port = ROCE_UDP_PORT },
		.dst_port = ROCE_UDP_PORT,
	};
}

void sim_inject_bytes(struct sim *sim, const struct gid *src, const uint8_t *data, size_t size)
{
	struct envelope envelope = envelope_from(sim, src);

	nic_lock(sim->nic);
	link_inject(sim->nic->link, &envelope.route, data, size);
	nic_unlock(sim->nic);
}

void sim_inject(struct sim *sim, const struct gid *src, const struct packet *packet)
{
	struct envelope envelope = envelope_from(sim, src);
	uint8_t data[MAX_DATAGRAM];

	sim_inject_bytes(sim, src, data, datagram_build(&envelope, packet, data));
}

static uint64_t traffic(const struct sim *sim)
{
	return sim->nic->counters[COUNTER_port_xmit_packets];
}

/* Returns when it next has work: at once if it may have left packets in a socket. */
static uint64_t serve(struct sim *sim)
{
	uint64_t sent = traffic(sim);
	bool busy = link_deadline(sim->nic->link) <= sim_now;

	nic_lock(sim->nic);
	sim->nic->tracing = sim->host.packet_log;
	busy |= nic_poll(sim->nic);
	nic_run(sim->nic);
	nic_unlock(sim->nic);
	return busy || traffic(sim) != sent ? 0 : sim->host.deadline;
}

void sim_run(struct sim *a, struct sim *b, uint64_t until)
{
	for (;;) {
		uint64_t first = serve(a), second = b ? serve(b) : NEVER, next = MIN(first, second);

		if (next == NEVER || next > until)
			break;
		sim_now = MAX(sim_now, next);
	}
	if (until != NEVER)
		sim_now = MAX(sim_now, until);
}
