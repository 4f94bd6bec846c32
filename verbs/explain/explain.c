/* Calls that never reach the kernel: why the provider refused one, and whether a rule does. */
#include <inttypes.h>

#include "hw/faults.h"
#include "verbs/abi/context.h"
#include "verbs/driver.h"
#include "verbs/explain/hangs.h"
#include "verbs/explain/provider.h"

static const struct verb_info {
	const char *name;
	const char *what;     /* it is for this, which a NIC may lack */
	unsigned int feature; /* that `what` takes; 0 if no model has it */
} verbs[] = {
	[VERB_CREATE_CQ] = { .name = "create_cq" },
	[VERB_CREATE_QP] = { .name = "create_qp" },
	[VERB_CREATE_SRQ] = { .name = "create_srq" },
	[VERB_CREATE_AH] = { .name = "create_ah" },
	[VERB_REG_MR] = { .name = "reg_mr" },
	[VERB_REREG_MR] = { .name = "rereg_mr" },
	[VERB_RESIZE_CQ] = { .name = "resize_cq",
			     .what = "CQ resizing",
			     .feature = FEATURE_RESIZE_CQ },
	[VERB_ADVISE_MR] = { .name = "advise_mr",
			     .what = "on-demand paging",
			     .feature = FEATURE_ODP },
	[VERB_ALLOC_DM] = { .name = "alloc_dm" },
	[VERB_ALLOC_MW] = { .name = "alloc_mw",
			    .what = "memory windows",
			    .feature = FEATURE_WINDOWS },
	[VERB_ALLOC_NULL_MR] = { .name = "alloc_null_mr", .what = "the null region" },
	[VERB_ALLOC_PARENT_DOMAIN] = { .name = "alloc_parent_domain" },
	[VERB_ALLOC_TD] = { .name = "alloc_td" },
	[VERB_ATTACH_MCAST] = { .name = "attach_mcast",
				.what = "multicast",
				.feature = FEATURE_MULTICAST },
	[VERB_DETACH_MCAST] = { .name = "detach_mcast",
				.what = "multicast",
				.feature = FEATURE_MULTICAST },
	[VERB_CREATE_COUNTERS] = { .name = "create_counters",
				   .what = "flow counters",
				   .feature = FEATURE_RAW_ETHERNET },
	[VERB_CREATE_FLOW] = { .name = "create_flow",
			       .what = "flow steering",
			       .feature = FEATURE_RAW_ETHERNET },
	[VERB_CREATE_IND_TABLE] = { .name = "create_rwq_ind_table",
				    .what = "receive-side scaling",
				    .feature = FEATURE_RAW_ETHERNET },
	[VERB_CREATE_WQ] = { .name = "create_wq",
			     .what = "receive-side scaling",
			     .feature = FEATURE_RAW_ETHERNET },
	[VERB_IMPORT_MR] = { .name = "import_mr" },
	[VERB_IMPORT_PD] = { .name = "import_pd" },
	[VERB_OPEN_QP] = { .name = "open_qp", .what = "XRC", .feature = FEATURE_XRC },
	[VERB_OPEN_XRCD] = { .name = "open_xrcd", .what = "XRC", .feature = FEATURE_XRC },
	[VERB_RATE_LIMIT] = { .name = "modify_qp_rate_limit",
			      .what = "rate limiting",
			      .feature = FEATURE_RAW_ETHERNET },
	[VERB_REG_DMABUF_MR] = { .name = "reg_dmabuf_mr", .what = "dma-buf memory" },
	[VERB_RT_VALUES] = { .name = "query_rt_values_ex",
			     .what = "clock to read",
			     .feature = FEATURE_TIMESTAMPS },
	[VERB_SRQ_OPS] = { .name = "post_srq_ops", .what = "tag matching" },
	[VERB_GET_CQ_EVENT] = { .name = "get_cq_event" },
	[VERB_DESTROY_CQ] = { .name = "destroy_cq" },
	[VERB_DESTROY_QP] = { .name = "destroy_qp" },
	[VERB_DESTROY_SRQ] = { .name = "destroy_srq" },
	[VERB_POST_SEND] = { .name = "post_send" },
	[VERB_POST_RECV] = { .name = "post_recv" },
	[VERB_POST_SRQ_RECV] = { .name = "post_srq_recv" },
	[VERB_WR_COMPLETE] = { .name = "wr_complete" },
};

static int explain_missing(struct command *cmd, const struct verb_info *verb)
{
	if (verb->feature)
		return require_feature(cmd, verb->feature, verb->what);
	return verb->what ? not_modelled(cmd, verb->what) : 0;
}

/* Libraries try it unasked. */
static int explain_device_memory(struct command *cmd, const struct failed_verb *failed)
{
	const struct model *model = cmd->model;

	if (!model->max_dm_size)
		return refuse_as(&cmd->why, NOTE_ROUTINE, "model-lacks-feature", EOPNOTSUPP,
				 "%s has no device memory", model->title);
	return refuse(
		&cmd->why, "max-dm-size", failed->error,
		"comp_mask must be 0, and the length at most the %u bytes of %s (max_dm_size)",
		model->max_dm_size, model->title);
}

static int explain_provider(struct command *cmd, const struct failed_verb *failed,
			    const struct uqp *qp)
{
	static const struct {
		const struct driver *driver;
		int (*explain)(struct command *cmd, const struct failed_verb *failed,
			       const struct uqp *qp);
	} providers[] = {
		{ &mlx5_driver, libmlx5_explain },
		{ &hns_driver, libhns_explain },
	};

	for (size_t i = 0; i < ARRAY_SIZE(providers); i++)
		if (providers[i].driver == cmd->dev->driver)
			return providers[i].explain(cmd, failed, qp);
	return 0;
}

static int explain_post(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp)
{
	bool is_recv = failed->verb == VERB_POST_RECV;
	uint32_t max_sge = is_recv ? qp->cap.max_recv_sge : qp->cap.max_send_sge;
	uint32_t qpn = qp->qpn;

	if (failed->post.inline_length > qp->cap.max_inline_data)
		return refuse(&cmd->why, "max-inline-data", EINVAL,
			      "%" PRIu64
			      " bytes inline; QP %#x was created for %u (max_inline_data)",
			      failed->post.inline_length, qpn, qp->cap.max_inline_data);
	if (is_recv && qp->srq)
		return refuse(&cmd->why, "qp-has-srq", EINVAL,
			      "QP %#x receives from an SRQ; post there", qpn);
	if (failed->post.num_sge > max_sge)
		return refuse(&cmd->why, "too-many-sges", EINVAL,
			      "%u SGEs; QP %#x was created for %u (max_%s_sge)",
			      failed->post.num_sge, qpn, max_sge, is_recv ? "recv" : "send");
	if (failed->error == ENOMEM)
		return refuse_as(&cmd->why, NOTE_ROUTINE, "queue-full", ENOMEM,
				 "the %s queue of QP %#x is full; poll for completions first",
				 is_recv ? "receive" : "send", qpn);
	if (uqp_status(qp).state < (is_recv ? IBV_QPS_INIT : IBV_QPS_RTS))
		return refuse(&cmd->why, "post-in-wrong-state", EINVAL, "QP %#x is in %s", qpn,
			      qp_state_name(uqp_status(qp).state));
	return 0;
}

static int explain_srq_post(struct command *cmd, const struct failed_verb *failed)
{
	const struct usrq *srq = uobject_get(cmd->uctx, OBJECT_SRQ, failed->post.handle);

	if (srq && failed->post.num_sge > srq->max_sge)
		return refuse(&cmd->why, "too-many-sges", EINVAL,
			      "%u SGEs; SRQ %#x was created for %u (max_sge)", failed->post.num_sge,
			      srq->srqn, srq->max_sge);
	if (srq && failed->error == ENOMEM)
		return refuse_as(&cmd->why, NOTE_ROUTINE, "queue-full", ENOMEM, "SRQ %#x is full",
				 srq->srqn);
	return 0;
}

static void explain(struct command *cmd, const struct failed_verb *failed)
{
	const char *vendor = cmd->dev->driver->vendor;
	struct uqp *qp = NULL;

	if (failed->verb == VERB_POST_SEND || failed->verb == VERB_POST_RECV ||
	    failed->verb == VERB_WR_COMPLETE)
		qp = uqp_of_object(uobject_get(cmd->uctx, OBJECT_QP, failed->post.handle));
	if (qp && failed->error == ENOMEM && failed->verb != VERB_POST_RECV)
		nic_note_full_send_queue(cmd->dev->nic, qp->qpn, qp->cap.max_send_wr);
	if (explain_missing(cmd, &verbs[failed->verb]) || explain_provider(cmd, failed, qp) ||
	    (qp && explain_post(cmd, failed, qp)) ||
	    (failed->verb == VERB_POST_SRQ_RECV && explain_srq_post(cmd, failed)))
		return;
	if (failed->verb == VERB_ALLOC_DM)
		explain_device_memory(cmd, failed);
	else if (failed->verb == VERB_REREG_MR)
		refuse(&cmd->why, "rereg-arguments", EINVAL,
		       "libibverbs needs an ordinary region, known flags, an address and a length for a new translation, and IBV_REREG_MR_CHANGE_ACCESS beside any access");
	else if (failed->error == EOPNOTSUPP)
		refuse(&cmd->why, "provider-lacks-verb", EOPNOTSUPP,
		       "this release of lib%s lacks the verb, or an option asked of it", vendor);
	else
		refuse(&cmd->why, "provider-refused", EINVAL,
		       "lib%s refused the call without asking the kernel: %s", vendor,
		       strerror(failed->error));
}

int context_explain(struct file *file, struct call *call, uint64_t address)
{
	struct failed_verb failed;
	struct command cmd;
	bool explained;

	if (process_read(call->process, address, &failed, sizeof(failed)) ||
	    failed.verb >= ARRAY_SIZE(verbs))
		return -EINVAL;
	cmd = command_begin(file, call, verbs[failed.verb].name);
	if (cmd.uctx->allocated && is_hang(&failed))
		explain_hang(&cmd, &failed);
	else if (cmd.uctx->allocated)
		explain(&cmd, &failed);
	explained = cmd.why.name;
	command_end(&cmd);
	return explained;
}

int context_posting(struct file *file, struct call *call, uint64_t verb)
{
	struct command cmd;
	struct nic *nic;
	int err;

	if (verb >= ARRAY_SIZE(verbs))
		return -EINVAL;
	cmd = command_begin(file, call, verbs[verb].name);
	nic = cmd.dev->nic;
	err = check_fault_rules(&cmd);
	if (cmd.uctx->allocated)
		cmd.uctx->doorbell_page->faulty = fault_watches_calls(nic, "post_");
	command_end(&cmd);
	return err;
}
