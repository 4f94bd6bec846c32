/* Compares a flow's completions and memory with the prediction. */
#include "tools/regress/flow.h"

#include <inttypes.h>
#include <netinet/ip.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define USUAL_POLL 8
#define UNWRITTEN 0xa5a5a5a5

void (*flow_progress)(void);

static const struct opcode_row {
	const char *name;
	enum ibv_wc_opcode sent, received;
	unsigned int received_flags;
} opcodes[] = {
	[IBV_WR_SEND] = { "SEND", IBV_WC_SEND, IBV_WC_RECV, 0 },
	[IBV_WR_SEND_WITH_IMM] = { "SEND_WITH_IMM", IBV_WC_SEND, IBV_WC_RECV, IBV_WC_WITH_IMM },
	[IBV_WR_SEND_WITH_INV] = { "SEND_WITH_INV", IBV_WC_SEND, IBV_WC_RECV, IBV_WC_WITH_INV },
	[IBV_WR_RDMA_WRITE] = { .name = "RDMA_WRITE", .sent = IBV_WC_RDMA_WRITE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { "RDMA_WRITE_WITH_IMM", IBV_WC_RDMA_WRITE,
					 IBV_WC_RECV_RDMA_WITH_IMM, IBV_WC_WITH_IMM },
	[IBV_WR_RDMA_READ] = { .name = "RDMA_READ", .sent = IBV_WC_RDMA_READ },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { .name = "CMP_AND_SWP", .sent = IBV_WC_COMP_SWAP },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { .name = "FETCH_AND_ADD", .sent = IBV_WC_FETCH_ADD },
	[IBV_WR_LOCAL_INV] = { .name = "LOCAL_INV", .sent = IBV_WC_LOCAL_INV },
	[IBV_WR_BIND_MW] = { .name = "BIND_MW", .sent = IBV_WC_BIND_MW },
};

static char *describe(const struct job *job)
{
	const struct ibv_send_wr *wr = &job->wr;

	return xasprintf("WR %" PRIu64 " (%s%s, %u bytes in %d SGE%s)", job->number,
			 wr->send_flags & IBV_SEND_INLINE ? "inline " : "",
			 opcodes[wr->opcode].name, job->request.length, wr->num_sge,
			 wr->num_sge == 1 ? "" : "s");
}

void job_fail(const struct job *job, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	rig_fail("%s: %s", describe(job), text);
}

static struct ibv_wc read_current(struct ibv_cq_ex *cq)
{
	struct ibv_wc wc = { .wr_id = cq->wr_id, .status = cq->status };

	wc.qp_num = ibv_wc_read_qp_num(cq);
	if (wc.status != IBV_WC_SUCCESS) {
		wc.vendor_err = ibv_wc_read_vendor_err(cq);
		return wc;
	}
	wc.opcode = ibv_wc_read_opcode(cq);
	wc.wc_flags = ibv_wc_read_wc_flags(cq);
	wc.byte_len = ibv_wc_read_byte_len(cq);
	wc.imm_data = ibv_wc_read_imm_data(cq);
	wc.src_qp = ibv_wc_read_src_qp(cq);
	return wc;
}

static int poll_extended(struct ibv_cq_ex *cq, int most, struct ibv_wc *wcs)
{
	int err = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}), count = 0;

	if (!err) {
		do {
			wcs[count++] = read_current(cq);
		} while (count < most && !(err = ibv_next_poll(cq)));
		ibv_end_poll(cq);
	}
	if (err && err != ENOENT)
		rig_fail("polling an extended CQ returned %d", err);
	return count;
}

/* Waits for one completion at least, and returns how many there are, or 0 after too long. */
static int poll_some(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	struct rig_timer timer = rig_timer(rig_patience);
	int count;

	/* So that a field which the provider does not fill is wrong, if it has to fill it. */
	memset(wcs, (uint8_t)UNWRITTEN, most * sizeof(*wcs));
	do {
		count = cq->cq_context ? poll_extended((struct ibv_cq_ex *)cq, most, wcs) :
					 ibv_poll_cq(cq, most, wcs);
	} while (!count && rig_tick(&timer));
	if (count < 0 || count > most)
		rig_fail("ibv_poll_cq for %d entries returned %d", most, count);
	return count;
}

struct ibv_wc flow_wait(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (!poll_some(cq, 1, &wc))
		rig_fail("no completion within %" PRIu64 " s", rig_patience / SEC);
	return wc;
}

static void check_field(const struct job *job, const char *queue, const char *field, uint64_t got,
			uint64_t want)
{
	if (got != want)
		job_fail(job, "the %s completion has %s 0x%" PRIx64 ", expected 0x%" PRIx64, queue,
			 field, got, want);
}

static void check_status(const struct job *job, const char *queue, const struct ibv_wc *wc,
			 enum ibv_wc_status want)
{
	if (wc->status != want)
		job_fail(job, "the %s completion says '%s' (vendor error 0x%x), expected '%s'",
			 queue, ibv_wc_status_str(wc->status), wc->status ? wc->vendor_err : 0,
			 ibv_wc_status_str(want));
	if (wc->status != IBV_WC_SUCCESS && wc->vendor_err == UNWRITTEN)
		job_fail(job, "the failed %s completion has no vendor_err", queue);
}

/* The verbs define no flag here. Providers mark immediate data, and libmlx5 not in extended CQs. */
static void check_send_flags(const struct flow *flow, const struct job *job,
			     const struct ibv_wc *wc)
{
	unsigned int immediate = opcodes[job->wr.opcode].received_flags & IBV_WC_WITH_IMM;
	unsigned int optional = IBV_WC_GRH | (flow->setup.cq_ex ? immediate : 0) |
				(job->wr.opcode == IBV_WR_LOCAL_INV ? IBV_WC_WITH_INV : 0);

	check_field(job, "send", "wc_flags", wc->wc_flags & ~optional, immediate & ~optional);
}

static void check_send(const struct flow *flow, struct job *job, const struct ibv_wc *wc)
{
	check_status(job, "send", wc, job->status);
	check_field(job, "send", "wr_id", wc->wr_id, job->wr.wr_id);
	job->vendor_err = wc->vendor_err;
	if (wc->status != IBV_WC_SUCCESS)
		return;
	check_field(job, "send", "opcode", wc->opcode, opcodes[job->wr.opcode].sent);
	check_send_flags(flow, job, wc);
	if (job->wr.opcode == IBV_WR_RDMA_READ || opcode_is_atomic(job->wr.opcode))
		check_field(job, "send", "byte_len", wc->byte_len, job->request.length);
}

/* Reads a datagram's header, and copies it to the shadow. */
static void take_header(struct arena *arena, const struct ibv_sge *sges, uint8_t *header)
{
	for (uint32_t left = RIG_GRH_SIZE; left; sges++) {
		uint32_t piece = MIN(left, sges->length);

		memcpy(header, (void *)(uintptr_t)sges->addr, piece);
		memcpy(arena_shadow(arena, sges->addr), header, piece);
		header += piece;
		left -= piece;
	}
}

static void check_datagram(struct flow *flow, const struct job *job, const struct ibv_wc *wc)
{
	const union ibv_gid *source = &flow->from->end->dev->gid;
	union {
		struct ibv_grh grh;
		/* Over IPv4 only the last 20 bytes are defined. */
		struct {
			uint8_t undefined[20];
			struct iphdr ip;
		};
	} header;

	check_field(job, "receive", "src_qp", wc->src_qp, flow->from->end->qp->qp_num);
	take_header(&flow->to->arena, job->recv.sg_list, (uint8_t *)&header);
	if (memcmp(&header.grh.sgid, source, sizeof(*source)) != 0 &&
	    memcmp(&header.ip.saddr, source->raw + 12, sizeof(header.ip.saddr)) != 0)
		job_fail(job, "the GRH does not hold the sender's address");
}

static void check_receive(struct flow *flow, const struct job *job, const struct ibv_wc *wc)
{
	const struct opcode_row *row = &opcodes[job->wr.opcode];
	bool datagram = flow->setup.type == IBV_QPT_UD;
	/* On a connection, whether IBV_WC_GRH is set is the device's choice. */
	unsigned int defined = datagram ? ~0U : ~(unsigned int)IBV_WC_GRH;

	check_status(job, "receive", wc, job->recv_status);
	check_field(job, "receive", "wr_id", wc->wr_id, job->recv.wr_id);
	if (wc->status != IBV_WC_SUCCESS) {
		for (int i = 0; i < job->recv.num_sge; i++)
			arena_adopt(&flow->to->arena, &job->recv.sg_list[i]);
		return;
	}
	check_field(job, "receive", "opcode", wc->opcode, row->received);
	check_field(job, "receive", "byte_len", wc->byte_len,
		    job->request.length + (datagram ? RIG_GRH_SIZE : 0));
	check_field(job, "receive", "wc_flags", wc->wc_flags & defined,
		    row->received_flags | (defined & IBV_WC_GRH));
	if (row->received_flags)
		check_field(job, "receive", "imm_data or invalidated_rkey", wc->imm_data,
			    job->wr.imm_data);
	if (datagram)
		check_datagram(flow, job, wc);
}

static struct job *send_due(struct flow *flow)
{
	struct job *job = flow->next_send;

	while (job && job != flow->unposted &&
	       (job->refused || !(flow->setup.sig_all || job->wr.send_flags & IBV_SEND_SIGNALED ||
				  job->status != IBV_WC_SUCCESS)))
		job = STAILQ_NEXT(job, link);
	return flow->next_send = job == flow->unposted ? NULL : job;
}

static struct job *receive_due(struct flow *flow)
{
	struct job *job = flow->next_recv;

	while (job && job != flow->unposted && !job_is_received(job))
		job = STAILQ_NEXT(job, link);
	return flow->next_recv = job == flow->unposted ? NULL : job;
}

/* An unsignalled request completes too if it fails, and that is then the news. */
static void check_unsignalled(struct flow *flow, const struct job *due, const struct ibv_wc *wc)
{
	struct job *job;

	STAILQ_FOREACH(job, &flow->jobs, link) {
		if (job != due && job->wr.wr_id == wc->wr_id) {
			check_status(job, "send", wc, job->status);
			job_fail(job, "it completed, though it is unsignalled or out of turn");
		}
	}
}

/* A shared CQ may hold the completions of any flow. */
static void dispatch(const struct ibv_cq *cq, const struct ibv_wc *wc)
{
	struct flow *flow = flow_find(cq->context, wc->qp_num);
	bool sent = flow && cq == flow->from->end->cq && wc->qp_num == flow->from->end->qp->qp_num;
	struct job *job = NULL;

	if (flow)
		job = sent ? send_due(flow) : receive_due(flow);
	if (sent && (!job || job->wr.wr_id != wc->wr_id))
		check_unsignalled(flow, job, wc);
	if (!job)
		rig_fail("a completion that nothing asked for: qp_num 0x%x, wr_id 0x%" PRIx64
			 ", '%s'",
			 wc->qp_num, wc->wr_id, ibv_wc_status_str(wc->status));
	if (sent) {
		check_send(flow, job, wc);
		flow->next_send = STAILQ_NEXT(job, link);
	} else {
		check_receive(flow, job, wc);
		flow->next_recv = STAILQ_NEXT(job, link);
	}
}

static void await(struct flow *flow, struct ibv_cq *cq, struct job *(*due)(struct flow *),
		  const char *queue)
{
	/* Not the flow's generator: how often this runs depends on timing. */
	static unsigned int polls;

	flow_post(flow);
	for (struct job *job; (job = due(flow));) {
		struct ibv_wc wcs[FLOW_MAX_POLL];
		int count = poll_some(cq, flow->setup.completions ?: 1 + polls++ % USUAL_POLL, wcs);

		if (!count)
			job_fail(job, "no %s completion within %" PRIu64 " s", queue,
				 rig_patience / SEC);
		for (int i = 0; i < count; i++)
			dispatch(cq, &wcs[i]);
	}
}

void flow_await_sends(struct flow *flow)
{
	await(flow, flow->from->end->cq, send_due, "send");
}

void flow_await_receives(struct flow *flow)
{
	await(flow, flow->to->end->recv_cq, receive_due, "receive");
}

static void check_pieces(const struct arena *arena, const struct job *job, const char *what,
			 const struct ibv_sge *sges, int count)
{
	for (int i = 0; i < count; i++)
		if (!arena_matches(arena, &sges[i]))
			arena_check(arena, &sges[i],
				    xasprintf("%s: %s %d", describe(job), what, i));
}

static void check_memory(struct flow *flow, const struct job *job)
{
	const struct arena *local = &flow->from->arena, *remote = &flow->to->arena;

	check_pieces(local, job, "local SGE", job->wr.sg_list, job->wr.num_sge);
	check_pieces(remote, job, "receive SGE", job->recv.sg_list, job->recv.num_sge);
	if (!job->remote.addr)
		return;
	/* Nothing tells when an unreliable WRITE has landed. */
	for (struct rig_timer timer = rig_timer(flow->setup.type == IBV_QPT_UC ? rig_patience : 0);
	     !arena_matches(remote, &job->remote);)
		if (!rig_tick(&timer))
			arena_check(remote, &job->remote,
				    xasprintf("%s: remote memory", describe(job)));
}

void flow_finish(struct flow *flow)
{
	struct job *job;

	flow_await_sends(flow);
	flow_await_receives(flow);
	STAILQ_FOREACH(job, &flow->jobs, link)
		check_memory(flow, job);
	flow_forget(flow);
	if (flow_progress)
		flow_progress();
}
