/* A flow's jobs: their memory, their posting, and their effect on the shadows. */
#include "tools/regress/flow.h"

#include <stdlib.h>

/* A receive is up to this much longer than its message. */
#define MAX_SLACK 24

/* Each SGE gets a byte at least, if there are enough bytes. */
static struct ibv_sge *take_pieces(struct flow *flow, struct arena *arena, uint32_t length,
				   int count)
{
	struct ibv_sge *sges = xzalloc((count + 1) * sizeof(*sges));

	for (int i = 0; i < count; i++) {
		uint32_t left = count - i, piece = length;

		if (left > 1 && length >= left)
			piece = flow_random(flow, 1, MIN(length - left + 1, 2 * (length / left)));
		else if (left > 1)
			piece = flow_random(flow, 1, left) <= length;
		sges[i] = arena_take(arena, piece, 1);
		length -= piece;
	}
	return sges;
}

static uint32_t header_size(const struct flow *flow)
{
	return flow->setup.type == IBV_QPT_UD ? RIG_GRH_SIZE : 0;
}

static void prepare_receive(struct flow *flow, struct job *job)
{
	const struct flow_request *request = &job->request;
	uint32_t room = header_size(flow) + flow_random(flow, 0, MAX_SLACK);

	if (opcode_is_send(request->opcode))
		room += request->length;
	/* In an SRQ, mlx5 reads a length of 0 as 2 GiB. An RQ gets those if the request has any. */
	if (flow->to->end->srq || request->length >= (uint32_t)request->sges)
		room = MAX(room, (uint32_t)request->recv_sges);
	job->recv.wr_id = random_next(&flow->random);
	job->recv.num_sge = request->recv_sges;
	job->recv.sg_list = take_pieces(flow, &flow->to->arena, room, request->recv_sges);
}

static void prepare_atomic(struct flow *flow, struct job *job)
{
	struct arena *remote = &flow->to->arena;
	struct ibv_send_wr *wr = &job->wr;

	if (wr->num_sge == 1)
		wr->sg_list[0] = arena_take(&flow->from->arena, sizeof(uint64_t), sizeof(uint64_t));
	job->remote = arena_take(remote, sizeof(uint64_t), sizeof(uint64_t));
	wr->wr.atomic.remote_addr = job->remote.addr;
	wr->wr.atomic.rkey = arena_mr(remote, job->remote.addr)->rkey;
	wr->wr.atomic.compare_add = random_next(&flow->random);
	wr->wr.atomic.swap = random_next(&flow->random);
	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP && flow_random(flow, 0, 3))
		memcpy(&wr->wr.atomic.compare_add, arena_shadow(remote, job->remote.addr),
		       sizeof(uint64_t));
}

static void prepare_send(struct flow *flow, struct job *job)
{
	const struct flow_request *request = &job->request;
	struct ibv_send_wr *wr = &job->wr;

	*wr = rig_wr(flow->from->end, request->opcode,
		     take_pieces(flow, &flow->from->arena, request->length, request->sges),
		     request->sges);
	wr->wr_id = random_next(&flow->random);
	wr->send_flags = request->flags;
	wr->imm_data = (uint32_t)random_next(&flow->random);
	switch (request->opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_RDMA_READ:
		job->remote = arena_take(&flow->to->arena, request->length, 1);
		wr->wr.rdma.remote_addr = job->remote.addr;
		wr->wr.rdma.rkey = arena_mr(&flow->to->arena, job->remote.addr)->rkey;
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		prepare_atomic(flow, job);
		break;
	default:
		break;
	}
}

static void make_room(struct flow *flow, const struct flow_request *request)
{
	size_t length = (size_t)request->length + RIG_GRH_SIZE + MAX_SLACK + request->recv_sges;
	int pieces = MAX(request->sges, request->recv_sges) + 1;
	bool fits = arena_has_room(&flow->from->arena, length, pieces) &&
		    arena_has_room(&flow->to->arena, length, pieces);

	/* A batch that a case builds by hand must stay whole. */
	if (flow->batch == FLOW_MANUAL && flow->job_count)
		return;
	if (!fits || flow->job_count >= flow->batch_now)
		flow_finish(flow);
	if (!fits || flow->batch == FLOW_MANUAL) {
		arena_recycle(&flow->from->arena);
		arena_recycle(&flow->to->arena);
	}
	if (!flow->job_count)
		flow->batch_now = flow->batch ?: flow_random(flow, 1, flow_depth(flow));
}

struct job *flow_add(struct flow *flow, struct flow_request request)
{
	struct job *job = xzalloc(sizeof(*job));

	make_room(flow, &request);
	job->number = flow->next_number++;
	job->request = request;
	prepare_send(flow, job);
	if (opcode_takes_receive(request.opcode))
		prepare_receive(flow, job);
	STAILQ_INSERT_TAIL(&flow->jobs, job, link);
	flow->job_count++;
	flow->unposted = flow->unposted ?: job;
	return job;
}

void flow_forget(struct flow *flow)
{
	for (struct job *job = STAILQ_FIRST(&flow->jobs), *next; job; job = next) {
		next = STAILQ_NEXT(job, link);
		free(job->wr.sg_list);
		free(job->recv.sg_list);
		free(job);
	}
	STAILQ_INIT(&flow->jobs);
	flow->job_count = 0;
	flow->unposted = flow->next_send = flow->next_recv = NULL;
}

static void gather(const struct arena *arena, const struct ibv_sge *sges, int count, uint8_t *out)
{
	for (int i = 0; i < count; i++)
		out = mempcpy(out, arena_shadow(arena, sges[i].addr), sges[i].length);
}

static void scatter(const struct arena *arena, const struct ibv_sge *sges, const uint8_t *in,
		    uint32_t length)
{
	for (; length; sges++) {
		uint32_t piece = MIN(length, sges->length);

		memcpy(arena_shadow(arena, sges->addr), in, piece);
		in += piece;
		length -= piece;
	}
}

static void predict_atomic(const struct ibv_send_wr *wr, uint8_t *target)
{
	uint64_t value;

	memcpy(&value, target, sizeof(value));
	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		value += wr->wr.atomic.compare_add;
	else if (value == wr->wr.atomic.compare_add)
		value = wr->wr.atomic.swap;
	memcpy(target, &value, sizeof(value));
}

/* A datagram's header is left blank here, and filled in once it has been checked. */
static void predict(struct flow *flow, const struct job *job)
{
	const struct arena *local = &flow->from->arena, *remote = &flow->to->arena;
	uint8_t *target = job->remote.addr ? arena_shadow(remote, job->remote.addr) : NULL;
	const struct ibv_send_wr *wr = &job->wr;
	uint32_t length = job->request.length;

	if (opcode_is_send(wr->opcode)) {
		uint8_t *message = xzalloc(header_size(flow) + length + 1);

		gather(local, wr->sg_list, wr->num_sge, message + header_size(flow));
		scatter(remote, job->recv.sg_list, message, header_size(flow) + length);
		free(message);
	} else if (!target) {
		return;
	} else if (wr->opcode == IBV_WR_RDMA_READ) {
		scatter(local, wr->sg_list, target, length);
	} else if (opcode_is_atomic(wr->opcode)) {
		scatter(local, wr->sg_list, target, length);
		predict_atomic(wr, target);
	} else {
		gather(local, wr->sg_list, wr->num_sge, target);
	}
}

static void post_receives(struct flow *flow)
{
	struct ibv_recv_wr *list = NULL, **tail = &list, *bad;

	for (struct job *job = flow->unposted; job; job = STAILQ_NEXT(job, link)) {
		if (job_is_received(job) && !job->recv_is_posted) {
			*tail = &job->recv;
			tail = &job->recv.next;
		}
	}
	if (list)
		rig_ok(abs(rig_try_post_recv(flow->to->end, list, &bad)), "posting receives");
}

/* Chains the unposted jobs, signals the last that will run, and returns the first refused one. */
static struct job *chain_sends(struct flow *flow)
{
	struct job *refused = NULL, *last = NULL;

	for (struct job *job = flow->unposted; job; job = STAILQ_NEXT(job, link)) {
		struct job *next = STAILQ_NEXT(job, link);

		job->wr.next = next ? &next->wr : NULL;
		if (job->refused)
			refused = refused ?: job;
		else
			last = job;
	}
	if (last && !flow->setup.sig_all)
		last->wr.send_flags |= IBV_SEND_SIGNALED;
	return refused;
}

static bool uses_post_send(const struct flow *flow)
{
	return !flow->from->end->qpx || flow->post_send;
}

static int post_list(struct flow *flow, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct rig_end *end = flow->from->end;
	struct ibv_mw_bind bind = { wr->wr_id, wr->send_flags, wr->bind_mw.bind_info };

	/* A type 1 window has a verb of its own, so such a job is posted alone. */
	if (wr->opcode == IBV_WR_BIND_MW && wr->bind_mw.mw->type == IBV_MW_TYPE_1)
		return ibv_bind_mw(end->qp, wr->bind_mw.mw, &bind);
	return uses_post_send(flow) ? ibv_post_send(end->qp, wr, bad) : rig_try_post(end, wr);
}

static void post_sends(struct flow *flow, const struct job *refused)
{
	struct ibv_send_wr *bad = NULL;
	int err = post_list(flow, &flow->unposted->wr, &bad);

	if (!refused && err && bad)
		job_fail(container_of(bad, struct job, wr), "refused: %s", strerror(abs(err)));
	if (!refused && err)
		job_fail(flow->unposted, "its batch was refused: %s", strerror(abs(err)));
	if (refused && !err)
		job_fail(refused, "accepted, though it is beyond what the QP was granted");
	if (err < 0)
		job_fail(refused, "refused with %d, where an error number is positive", err);
	if (refused && uses_post_send(flow) && bad != &refused->wr)
		job_fail(refused, "refused, but bad_wr does not point to it");
}

static bool moves_data(const struct job *job)
{
	return !job->refused && !job->dropped && job->status == IBV_WC_SUCCESS &&
	       job->recv_status == IBV_WC_SUCCESS;
}

void flow_post(struct flow *flow)
{
	if (!flow->unposted)
		return;
	post_receives(flow);
	post_sends(flow, chain_sends(flow));
	for (struct job *job = flow->unposted; job; job = STAILQ_NEXT(job, link)) {
		if (moves_data(job))
			predict(flow, job);
		/* The provider has copied inline data by now. */
		for (int i = 0; i < job->wr.num_sge && job->wr.send_flags & IBV_SEND_INLINE; i++)
			arena_scribble(&flow->from->arena, &job->wr.sg_list[i]);
	}
	flow->next_send = flow->next_send ?: flow->unposted;
	flow->next_recv = flow->next_recv ?: flow->unposted;
	flow->unposted = NULL;
}

void flow_abort(struct flow *flow)
{
	struct rig_end *end = flow->from->end;

	ibv_wr_start(end->qpx);
	for (struct job *job = flow->unposted; job; job = STAILQ_NEXT(job, link)) {
		rig_build(end, &job->wr);
		job->refused = true;
	}
	ibv_wr_abort(end->qpx);
	flow->unposted = NULL;
}
