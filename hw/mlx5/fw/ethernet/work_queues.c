/* The commands for SQs and RQs. */
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/uar.h"
#include "hw/mlx5/fw/ethernet/ethernet.h"
#include "hw/mlx5/rings.h"
#include "util/shortage.h"

static void release_queue(struct firmware *fw, struct fw_object *object)
{
	struct work_queue *wq = container_of(object, struct work_queue, object);

	timer_stop(&fw->nic->timers, &wq->resume);
	if (wq->cq)
		wq->cq->users--;
	if (wq->uar)
		uar_drop_user(wq->uar);
	domain_count_user(&fw->nic->pds, wq->pd, -1);
	shaper_use(&wq->pacer, NULL);
	shaper_use(&wq->group, NULL);
	free(wq->session);
	free(wq->buffer.pages);
}

static void resume_sq(struct timer *timer)
{
	sq_run(container_of(timer, struct work_queue, resume));
}

static void resume_rq(struct timer *timer)
{
	session_end(container_of(timer, struct work_queue, resume));
}

static int check_entry_size(const struct fw_command *command, const struct work_queue *wq)
{
	bool sends = wq->object.kind == FW_SQ;
	uint32_t least = sends ? MLX5_SEND_WQE_BB : MLX5_DS;
	uint32_t most = sends ? MLX5_SEND_WQE_BB : MLX5_MAX_WQE;
	uint32_t size = 1U << wq->shift;

	if (size >= least && size <= most)
		return 0;
	return refuse(command->why, "ring-entry-size", EINVAL,
		      "its ring has entries of %u bytes; this kind has %u to %u", size, least,
		      most);
}

/* A queue that never moves data, such as the driver's for dropping frames, names no PD. */
static int take_resources(const struct fw_command *command, struct work_queue *wq, uint32_t pd,
			  uint32_t cqn)
{
	if (fw_reach(command, FW_CQ, cqn, "cqn") || (pd && fw_reach(command, FW_PD, pd, "pd")))
		return fw_refused(command);
	wq->cq = id_table_get(&command->nic->cqs, cqn);
	wq->cq->users++;
	wq->pd = pd ?: NO_OBJECT;
	domain_count_user(&command->nic->pds, wq->pd, 1);
	return 0;
}

static int set_up_ring(const struct fw_command *command, struct work_queue *wq,
		       const uint8_t *context, uint32_t cqn)
{
	uint32_t log_size = IFC_GET(wq, context, log_wq_sz);
	struct fw_buffer buffer = fw_buffer_of_wq(context);
	const struct fw_umem_reference record =
		FW_UMEM_REFERENCE(wq, context, dbr_umem, IFC_GET64(wq, context, dbr_addr));

	if (take_resources(command, wq, IFC_GET(wq, context, pd), cqn) ||
	    fw_resolve_record(command, &record, &wq->object, &wq->record))
		return fw_refused(command);
	wq->depth = 1U << log_size;
	wq->shift = IFC_GET(wq, context, log_wq_stride);
	wq->record = MLX5_RECORD_WORD(wq->record,
				      wq->object.kind == FW_SQ ? MLX5_SND_DBR : MLX5_RCV_DBR);
	if (IFC_GET(wq, context, wq_type) != WQ_CYCLIC)
		return fw_not_modelled(command, "a ring that is not cyclic");
	if (IFC_GET(wq, context, wq_signature))
		return fw_not_modelled(command, "a ring with signatures");
	if (log_size > LOG_MAX_WQ_SIZE)
		return refuse(command->why, "ring-depth", EINVAL,
			      "its ring has 2^%u entries; the most is 2^%u (log_max_wq_sz)",
			      log_size, LOG_MAX_WQ_SIZE);
	if (check_entry_size(command, wq))
		return fw_refused(command);
	buffer.length = (uint64_t)wq->depth << wq->shift;
	return fw_resolve_buffer(command, &buffer, &wq->object, &wq->buffer);
}

int fw_set_rate_limit(const struct fw_command *command)
{
	uint32_t index = IFC_GET(set_pp_rate_limit_in, command->in, rate_limit_index);
	uint32_t rate = IFC_GET(set_pp_rate_limit_context,
				IFC_AT(set_pp_rate_limit_in, command->in, ctx), rate_limit);

	if (!index || index >= RATE_LIMITS || rate > MAX_RATE_LIMIT)
		return refuse(
			command->why, "rate-limit", EINVAL,
			"rate_limit %u at index %u; the table takes up to %u kbit/s, at 1 to %u",
			rate, index, MAX_RATE_LIMIT, RATE_LIMITS - 1);
	command->fw->rate_limits[index] = rate;
	return 0;
}

static int shape(const struct fw_command *command, struct work_queue *sq, const uint8_t *context,
		 uint64_t changes)
{
	uint32_t index = changes & SQ_CHANGE_RATE_LIMIT ?
				 IFC_GET(sqc, context, packet_pacing_rate_limit_index) :
				 sq->rate_index;
	struct shaper *group = sq->group;

	if (index >= RATE_LIMITS)
		return refuse(command->why, "rate-limit", EINVAL,
			      "packet_pacing_rate_limit_index %u is past the table of %u", index,
			      RATE_LIMITS);
	if (changes & SQ_CHANGE_QUEUE_GROUP &&
	    element_find_group(command, IFC_GET(sqc, context, qos_queue_group_id), &group))
		return fw_refused(command);
	if (index && !sq->pacer && !(sq->pacer = shaper_new(NULL)))
		return refuse_memory(command->why, "a rate limit");
	sq->rate_index = index;
	shaper_use(&sq->group, group);
	return 0;
}

static int set_up_sq(const struct fw_command *command, struct work_queue *sq)
{
	static const struct field unmodelled[] = {
		IFC_FIELD(sqc, state),
		IFC_FIELD(sqc, reg_umr),
		IFC_FIELD(sqc, hairpin),
		{ 0 },
	};
	const uint8_t *context = IFC_AT(create_sq_in, command->in, ctx);
	const uint8_t *ring = IFC_AT(sqc, context, wq);

	sq->uidx = IFC_GET(sqc, context, user_index);
	sq->flushes = IFC_GET(sqc, context, flush_in_error_en);
	sq->resume.expired = resume_sq;
	if (fw_check_unmodelled(command, context, unmodelled) ||
	    shape(command, sq, context, SQ_CHANGE_RATE_LIMIT | SQ_CHANGE_QUEUE_GROUP) ||
	    FW_REACH(command, FW_UAR, wq, ring, uar_page))
		return fw_refused(command);
	/* The kernel has checked the caller of a verb itself. */
	if (IFC_GET(wq, ring, wq_umem_valid) && fw_check_raw_tx(command))
		return fw_refused(command);
	sq->uar = id_table_get(&command->nic->uars, IFC_GET(wq, ring, uar_page));
	sq->uar->users++;
	if (IFC_GET(sqc, context, tis_lst_sz)) {
		struct fw_object *tis = FW_FIND(command, FW_TIS, sqc, context, tis_num_0);

		if (!tis)
			return fw_refused(command);
		fw_object_use(&sq->object.uses[0], tis);
	}
	return set_up_ring(command, sq, ring, IFC_GET(sqc, context, cqn));
}

static int set_up_rq(const struct fw_command *command, struct work_queue *rq)
{
	static const struct field unmodelled[] = {
		IFC_FIELD(rqc, state),	     IFC_FIELD(rqc, mem_rq_type),
		IFC_FIELD(rqc, scatter_fcs), IFC_FIELD(rqc, delay_drop_en),
		IFC_FIELD(rqc, hairpin),     { 0 },
	};
	const uint8_t *context = IFC_AT(create_rq_in, command->in, ctx);

	rq->uidx = IFC_GET(rqc, context, user_index);
	rq->flushes = IFC_GET(rqc, context, flush_in_error_en);
	rq->strips_vlan = !IFC_GET(rqc, context, vsd);
	rq->counter_set = IFC_GET(rqc, context, counter_set_id);
	rq->resume.expired = resume_rq;
	if (fw_check_unmodelled(command, context, unmodelled) ||
	    set_up_ring(command, rq, IFC_AT(rqc, context, wq), IFC_GET(rqc, context, cqn)))
		return fw_refused(command);
	if (!((const struct mlx5_cq_rings *)rq->cq->rings)->config.compresses)
		return 0;
	rq->session = session_new();
	return rq->session ? 0 : refuse_memory(command->why, "compressed CQEs");
}

static struct work_queue *create(const struct fw_command *command, enum fw_kind kind)
{
	struct work_queue *wq = fw_object_new(command, kind, sizeof(*wq));

	if (!wq)
		return NULL;
	wq->object.release = release_queue;
	wq->fw = command->fw;
	wq->pd = NO_OBJECT;
	if ((kind == FW_SQ ? set_up_sq(command, wq) : set_up_rq(command, wq)) ||
	    fw_open_ethernet(command->fw, command->why)) {
		fw_object_free(command->fw, &wq->object);
		return NULL;
	}
	return wq;
}

int fw_create_sq(const struct fw_command *command)
{
	const struct work_queue *sq = create(command, FW_SQ);

	if (!sq)
		return fw_refused(command);
	IFC_SET(create_sq_out, command->out, sqn, sq->object.number);
	return 0;
}

int fw_create_rq(const struct fw_command *command)
{
	const struct work_queue *rq = create(command, FW_RQ);

	if (!rq)
		return fw_refused(command);
	IFC_SET(create_rq_out, command->out, rqn, rq->object.number);
	return 0;
}

static const char *state_name(uint32_t state)
{
	switch (state) {
	case WQ_RESET:
		return "RST";
	case WQ_READY:
		return "RDY";
	case WQ_FAILED:
		return "ERR";
	default:
		return "a state that does not exist";
	}
}

static int check_move(const struct fw_command *command, const struct work_queue *wq, uint32_t from,
		      uint32_t to)
{
	bool allowed = to == WQ_RESET || (to == WQ_READY && from != WQ_FAILED) ||
		       (to == WQ_FAILED && from != WQ_RESET);

	if (from != wq->state)
		return refuse(command->why, "queue-state", EINVAL,
			      "queue %#x is in %s, and not in %s", wq->object.number,
			      state_name(wq->state), state_name(from));
	if (!allowed)
		return refuse(command->why, "queue-state", EINVAL,
			      "queue %#x cannot go from %s to %s", wq->object.number,
			      state_name(from), state_name(to));
	return 0;
}

static void move(struct work_queue *wq, enum wq_state to)
{
	session_end(wq);
	wq->state = to;
	if (to == WQ_RESET)
		wq->fetched = 0;
}

int fw_modify_sq(const struct fw_command *command)
{
	struct work_queue *sq =
		fw_object_find(command, FW_SQ, IFC_GET(modify_sq_in, command->in, sqn), NULL);
	const uint8_t *context = IFC_AT(modify_sq_in, command->in, ctx);
	uint64_t changes = IFC_GET64(modify_sq_in, command->in, modify_bitmask);
	uint32_t to = IFC_GET(sqc, context, state);

	if (!sq)
		return fw_refused(command);
	if (changes & ~(uint64_t)(SQ_CHANGE_RATE_LIMIT | SQ_CHANGE_QUEUE_GROUP))
		return fw_not_modelled(command, "changing the fields %#llx of an SQ",
				       (unsigned long long)changes);
	if (check_move(command, sq, IFC_GET(modify_sq_in, command->in, sq_state), to) ||
	    shape(command, sq, context, changes))
		return fw_refused(command);
	move(sq, to);
	if (to == WQ_FAILED)
		sq_run(sq);
	return 0;
}

int fw_modify_rq(const struct fw_command *command)
{
	struct work_queue *rq =
		fw_object_find(command, FW_RQ, IFC_GET(modify_rq_in, command->in, rqn), NULL);
	const uint8_t *context = IFC_AT(modify_rq_in, command->in, ctx);
	uint64_t changes = IFC_GET64(modify_rq_in, command->in, modify_bitmask);
	int err;

	if (!rq)
		return fw_refused(command);
	if (changes & ~(uint64_t)(RQ_CHANGE_VLAN_STRIPPING | RQ_CHANGE_COUNTER_SET))
		return fw_not_modelled(command, "changing the fields %#llx of an RQ",
				       (unsigned long long)changes);
	err = check_move(command, rq, IFC_GET(modify_rq_in, command->in, rq_state),
			 IFC_GET(rqc, context, state));
	if (err)
		return err;
	move(rq, IFC_GET(rqc, context, state));
	if (changes & RQ_CHANGE_VLAN_STRIPPING)
		rq->strips_vlan = !IFC_GET(rqc, context, vsd);
	if (changes & RQ_CHANGE_COUNTER_SET)
		rq->counter_set = IFC_GET(rqc, context, counter_set_id);
	if (rq->state == WQ_FAILED)
		rq_flush(rq);
	return 0;
}

int fw_destroy_sq(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_SQ, IFC_GET(destroy_sq_in, command->in, sqn));
}

int fw_destroy_rq(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_RQ, IFC_GET(destroy_rq_in, command->in, rqn));
}

static void encode_ring(const struct work_queue *wq, uint8_t *context)
{
	IFC_SET(wq, context, wq_type, WQ_CYCLIC);
	IFC_SET(wq, context, pd, wq->pd == NO_OBJECT ? 0 : wq->pd);
	IFC_SET(wq, context, log_wq_sz, ilog2(wq->depth));
	IFC_SET(wq, context, log_wq_stride, wq->shift);
	IFC_SET(wq, context, hw_counter, wq->fetched);
}

int fw_query_sq(const struct fw_command *command)
{
	const struct work_queue *sq =
		fw_object_find(command, FW_SQ, IFC_GET(query_sq_in, command->in, sqn), NULL);
	uint8_t *context = IFC_AT(query_sq_out, command->out, sq_context);

	if (!sq)
		return fw_refused(command);
	IFC_SET(sqc, context, state, sq->state);
	IFC_SET(sqc, context, cqn, sq->cq->cqn);
	encode_ring(sq, IFC_AT(sqc, context, wq));
	return 0;
}

int fw_query_rq(const struct fw_command *command)
{
	const struct work_queue *rq =
		fw_object_find(command, FW_RQ, IFC_GET(query_rq_in, command->in, rqn), NULL);
	uint8_t *context = IFC_AT(query_rq_out, command->out, rq_context);

	if (!rq)
		return fw_refused(command);
	IFC_SET(rqc, context, state, rq->state);
	IFC_SET(rqc, context, cqn, rq->cq->cqn);
	IFC_SET(rqc, context, vsd, !rq->strips_vlan);
	encode_ring(rq, IFC_AT(rqc, context, wq));
	return 0;
}
