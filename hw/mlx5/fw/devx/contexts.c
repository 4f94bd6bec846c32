/* User contexts. A command that carries the uid of one reaches only the objects of that one. */
#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/core/uar.h"
#include "hw/mem/mkey.h"
#include "hw/mlx5/fw/commands.h"

#define NO_SUCH_OBJECT (-1)

struct uctx {
	struct fw_object object;
	uint32_t capabilities;
};

int fw_create_uctx(const struct fw_command *command)
{
	uint32_t wanted = IFC_GET(uctx, IFC_AT(create_uctx_in, command->in, uctx), cap);
	struct uctx *uctx;

	if (wanted & ~UCTX_CAP_RAW_TX)
		return fw_not_modelled(command, "a user context with the capabilities %#x", wanted);
	uctx = fw_object_new(command, FW_UCTX, sizeof(*uctx));
	if (!uctx)
		return fw_refused(command);
	uctx->capabilities = wanted;
	IFC_SET(create_uctx_out, command->out, uid, uctx->object.number);
	return 0;
}

int fw_destroy_uctx(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_UCTX, IFC_GET(destroy_uctx_in, command->in, uid));
}

int fw_check_raw_tx(const struct fw_command *command)
{
	const struct uctx *uctx = fw_object_get(command->fw, FW_UCTX, command->uid);

	if (!uctx || uctx->capabilities & UCTX_CAP_RAW_TX)
		return 0;
	return refuse(
		command->why, "needs-cap-net-raw", EPERM,
		"the context was opened without CAP_NET_RAW, and so may send no Ethernet frames");
}

void fw_assign_pd(struct firmware *fw, uint32_t pd, uint16_t uid)
{
	((struct domain *)id_table_get(&fw->nic->pds, pd))->uid = uid;
}

void fw_assign_uar(struct firmware *fw, uint32_t uar, uint16_t uid)
{
	((struct uar *)id_table_get(&fw->nic->uars, uar))->uid = uid;
}

static int uid_of_domain(const struct id_table *domains, uint32_t number)
{
	const struct domain *domain = id_table_get(domains, number);

	return domain ? domain->uid : NO_SUCH_OBJECT;
}

/* An XRC target and the kernel's own QP may have no PD. */
static int uid_of_qp(const struct nic *nic, const struct qp *qp)
{
	if (!qp)
		return NO_SUCH_OBJECT;
	return qp->pd == NO_OBJECT ? 0 : uid_of_domain(&nic->pds, qp->pd);
}

/* What no command has made belongs with its PD or its UAR. */
static int uid_in_core(const struct nic *nic, enum fw_kind kind, uint32_t number)
{
	const struct cq *cq = kind == FW_CQ ? id_table_get(&nic->cqs, number) : NULL;
	const struct srq *srq = kind == FW_SRQ ? id_table_get(&nic->srqs, number) : NULL;
	const struct uar *uar = kind == FW_UAR ? id_table_get(&nic->uars, number) : NULL;
	const struct mkey *key = kind == FW_MKEY ? id_table_get(&nic->mkeys->table, number) : NULL;

	if (kind == FW_PD || kind == FW_XRCD)
		return uid_of_domain(kind == FW_PD ? &nic->pds : &nic->xrcds, number);
	if (kind == FW_QP)
		return uid_of_qp(nic, id_table_get(&nic->qps, number));
	if (srq || key)
		return uid_of_domain(&nic->pds, srq ? srq->pd : key->pd);
	if (cq || uar)
		return (cq ? cq->uar : uar)->uid;
	return NO_SUCH_OBJECT;
}

/* Kernels lend a context their EQs and counter sets, and before 5.16 their UARs. */
static bool is_lent(enum fw_kind kind)
{
	return kind == FW_EQ || kind == FW_COUNTER_SET || kind == FW_UAR;
}

int fw_reach(const struct fw_command *command, enum fw_kind kind, uint32_t number,
	     const char *field)
{
	const struct fw_object *record = fw_object_get(command->fw, kind, number);
	int uid = record ? record->uid : uid_in_core(command->nic, kind, number);
	bool is_allowed = !command->uid || uid == command->uid || (!uid && is_lent(kind));

	if (uid == NO_SUCH_OBJECT)
		refuse(command->why, "no-such-object", EINVAL, "there is no %s %#x",
		       fw_kind_name(kind), number);
	else if (!is_allowed)
		refuse(command->why, "other-context", EINVAL, "%s %#x is not this context's",
		       fw_kind_name(kind), number);
	else
		return 0;
	return field ? refusal_prefix(command->why, "%s: ", field) : -EINVAL;
}
