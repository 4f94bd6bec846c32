/* Calls that never reach the kernel: why the provider refused one, and whether a rule does. */
#include <inttypes.h>

#include "hw/fault.h"
#include "verbs/context.h"
#include "verbs/driver.h"

static const char *const verb_names[] = {
	[VERB_REG_MR] = "reg_mr",	    [VERB_CREATE_AH] = "create_ah",
	[VERB_CREATE_CQ] = "create_cq",	    [VERB_CREATE_QP] = "create_qp",
	[VERB_CREATE_SRQ] = "create_srq",   [VERB_POST_SEND] = "post_send",
	[VERB_POST_RECV] = "post_recv",	    [VERB_POST_SRQ_RECV] = "post_srq_recv",
	[VERB_WR_COMPLETE] = "wr_complete",
};

static int explain_post(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp)
{
	bool is_recv = failed->verb == VERB_POST_RECV;
	uint32_t max_sge = is_recv ? qp->cap.max_recv_sge : qp->cap.max_send_sge;
	uint32_t qpn = qp->hw.qpn;

	if (failed->inline_length > qp->cap.max_inline_data)
		return refuse(cmd, EINVAL,
			      "%" PRIu64
			      " bytes inline; QP %#x was created for %u (max_inline_data)",
			      failed->inline_length, qpn, qp->cap.max_inline_data);
	if (is_recv && qp->hw.srq)
		return refuse(cmd, EINVAL, "QP %#x receives from an SRQ; post there", qpn);
	if (failed->num_sge > max_sge)
		return refuse(cmd, EINVAL, "%u SGEs; QP %#x was created for %u (max_%s_sge)",
			      failed->num_sge, qpn, max_sge, is_recv ? "recv" : "send");
	if (failed->error == ENOMEM)
		return refuse_as(cmd, NOTE_ROUTINE, ENOMEM,
				 "the %s queue of QP %#x is full; poll for completions first",
				 is_recv ? "receive" : "send", qpn);
	if (qp->hw.state < (is_recv ? IBV_QPS_INIT : IBV_QPS_RTS))
		return refuse(cmd, EINVAL, "QP %#x is in %s", qpn, qp_state_name(qp->hw.state));
	return 0;
}

static int explain_srq_post(struct command *cmd, const struct failed_verb *failed)
{
	const struct usrq *srq = id_table_get(&cmd->uctx->objects[OBJECT_SRQ], failed->handle);

	if (srq && failed->num_sge > srq->max_sge)
		return refuse(cmd, EINVAL, "%u SGEs; SRQ %#x was created for %u (max_sge)",
			      failed->num_sge, srq->hw.srqn, srq->max_sge);
	if (srq && failed->error == ENOMEM)
		return refuse_as(cmd, NOTE_ROUTINE, ENOMEM, "SRQ %#x is full", srq->hw.srqn);
	return 0;
}

static void explain(struct command *cmd, const struct failed_verb *failed)
{
	struct uqp *qp = NULL;

	if (failed->verb == VERB_POST_SEND || failed->verb == VERB_POST_RECV ||
	    failed->verb == VERB_WR_COMPLETE)
		qp = uqp_of_object(id_table_get(&cmd->uctx->objects[OBJECT_QP], failed->handle));
	if (cmd->dev->driver->explain(cmd, failed, qp) || (qp && explain_post(cmd, failed, qp)) ||
	    (failed->verb == VERB_POST_SRQ_RECV && explain_srq_post(cmd, failed)))
		return;
	refuse(cmd, EINVAL, "lib%s refused the call without asking the kernel: %s",
	       cmd->dev->driver->vendor, strerror(failed->error));
}

int context_explain(struct file *file, struct call *call, uint64_t address)
{
	struct failed_verb failed;
	struct command cmd;

	if (process_read(call->process, address, &failed, sizeof(failed)) ||
	    (size_t)failed.verb >= ARRAY_SIZE(verb_names))
		return -EINVAL;
	cmd = command_begin(file, call, verb_names[failed.verb]);
	if (cmd.uctx->allocated)
		explain(&cmd, &failed);
	command_end(&cmd);
	return 0;
}

int context_posting(struct file *file, struct call *call, uint64_t verb)
{
	struct command cmd;
	struct nic *nic;
	int err;

	if (verb >= ARRAY_SIZE(verb_names))
		return -EINVAL;
	cmd = command_begin(file, call, verb_names[verb]);
	nic = &cmd.dev->nic;
	err = check_fault_rules(&cmd);
	if (cmd.uctx->allocated)
		cmd.uctx->bells->faulty = nic->faults && fault_watches_verbs(nic, "post_");
	command_end(&cmd);
	return err;
}
