/* A QP's multicast groups. RoCE has no use for their LIDs, but Linux tells attachments by them. */
#include <stdlib.h>

#include "hw/port.h"
#include "util/shortage.h"
#include "verbs/abi/handlers.h"

struct attachment {
	struct gid mgid;
	uint16_t mlid;
	LIST_ENTRY(attachment) link;
};

/* `mlid` may be NULL, for any. */
static struct attachment *find_attachment(const struct uqp *qp, const struct gid *mgid,
					  const uint16_t *mlid)
{
	struct attachment *attachment;

	LIST_FOREACH(attachment, &qp->attachments, link)
		if (gid_equal(&attachment->mgid, mgid) && (!mlid || attachment->mlid == *mlid))
			return attachment;
	return NULL;
}

int cmd_attach_mcast(struct command *cmd)
{
	const struct ib_uverbs_attach_mcast *req = cmd->core.in;
	struct uqp *qp = uqp_find(cmd, req->qp_handle);
	struct attachment *attachment;
	struct gid mgid;
	int err;

	if (!qp)
		return -cmd->why.code;
	memcpy(&mgid, req->gid, sizeof(mgid));
	if (find_attachment(qp, &mgid, &req->mlid))
		return 0;
	attachment = malloc(sizeof(*attachment));
	if (!attachment)
		return refuse_memory(&cmd->why, "an attachment");
	err = nic_attach_group(cmd->dev->nic, qp->qpn, &mgid, &cmd->why);
	if (err) {
		free(attachment);
		return err;
	}
	*attachment = (struct attachment){ .mgid = mgid, .mlid = req->mlid };
	LIST_INSERT_HEAD(&qp->attachments, attachment, link);
	return 0;
}

int cmd_detach_mcast(struct command *cmd)
{
	const struct ib_uverbs_detach_mcast *req = cmd->core.in;
	struct uqp *qp = uqp_find(cmd, req->qp_handle);
	struct attachment *attachment;
	struct gid mgid;

	if (!qp)
		return -cmd->why.code;
	memcpy(&mgid, req->gid, sizeof(mgid));
	attachment = find_attachment(qp, &mgid, &req->mlid);
	if (attachment) {
		LIST_REMOVE(attachment, link);
		free(attachment);
	} else if (find_attachment(qp, &mgid, NULL)) {
		return refuse(&cmd->why, "not-attached", EINVAL,
			      "QP %#x was attached to %s with another LID than %#x", qp->qpn,
			      gid_format(&mgid).text, req->mlid);
	}
	return nic_detach_group(cmd->dev->nic, qp->qpn, &mgid, &cmd->why);
}

void uqp_drop_attachments(struct uqp *qp)
{
	for (struct attachment *next, *each = LIST_FIRST(&qp->attachments); each; each = next) {
		next = LIST_NEXT(each, link);
		free(each);
	}
}
