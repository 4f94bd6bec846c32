/* Memory regions, pinned and on demand. */
#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/mem/backing.h"
#include "verbs/mem/reclaim.h"

/* The most SGEs that one ioctl attribute can carry. */
#define ADVICE_MAX (UINT16_MAX / sizeof(struct ib_uverbs_sge))

int region_page_fault(void *front_end, void *region, uint64_t offset, uint64_t length, bool write,
		      uint64_t *bus, struct refusal *why)
{
	const struct umem *umem = &((const struct region *)region)->umem;
	struct phys_mem *phys = umem->dev->phys;

	return phys->ops->fault(phys, umem->pin, umem->address + offset, length, write, bus, why);
}

static void adopt_backing(struct region *region, const struct backing *backing)
{
	umem_release(&region->umem);
	region->kind = backing->kind;
	region->umem = backing->umem;
	region->pgsz = backing->pgsz;
}

int cmd_reg_mr(struct command *cmd)
{
	const struct ib_uverbs_reg_mr *req = cmd->core.in;
	struct ib_uverbs_reg_mr_resp *resp = cmd->core.out;
	struct registration reg = { req->start, req->length, req->hca_va, req->access_flags };
	struct backing backing;
	struct region *region;
	struct upd *pd;
	int err = check_access_flags(cmd, reg.access);

	if (err)
		return err;
	pd = uobject_find(cmd, OBJECT_PD, req->pd_handle);
	if (!pd)
		return -EINVAL;
	region = calloc(1, sizeof(*region));
	if (!region)
		return refuse_memory(&cmd->why, "a region");
	err = backing_prepare(cmd, &reg, &backing);
	if (err) {
		free(region);
		return err;
	}
	region->base.destroy = region_destroy;
	adopt_backing(region, &backing);
	backing.config.access = reg.access;
	backing.config.valid = true;
	err = region_add(cmd, region, pd, &backing.config);
	if (err)
		return err;
	resp->mr_handle = region->base.handle;
	resp->lkey = resp->rkey = region->key;
	return 0;
}

static struct region *find_user_region(struct command *cmd, uint32_t handle)
{
	struct region *region = uobject_find(cmd, OBJECT_MR, handle);

	return !region || region->kind == REGION_ON_DEMAND ?
		       region :
		       region_find(cmd, handle, REGION_PINNED);
}

/* Pages that were pinned for reading must be pinned again to be written. */
static bool needs_new_memory(unsigned int old_access, unsigned int access)
{
	unsigned int writes = ACCESS_WRITES | IBV_ACCESS_MW_BIND;

	return (old_access ^ access) & IBV_ACCESS_ON_DEMAND ||
	       (access & writes && !(old_access & writes));
}

/* Without `moves`, the key keeps its memory. On failure the region stays as it was. */
static int reregister(struct command *cmd, struct region *region, struct upd *pd,
		      const struct registration *reg, bool moves)
{
	unsigned int changes =
		MKEY_CHANGE_PD | MKEY_CHANGE_ACCESS | (moves ? MKEY_CHANGE_TRANSLATION : 0);
	struct backing backing = { 0 };
	void *old_list = NULL;
	int err = moves ? backing_prepare(cmd, reg, &backing) : 0;

	if (err)
		return err;
	backing.config.pd = pd->pdn;
	backing.config.access = reg->access;
	err = nic_modify_mkey(cmd->dev->nic, region->key, &backing.config, changes, &old_list,
			      &cmd->why);
	if (err) {
		backing_release(cmd->dev, &backing);
		return err;
	}
	reclaim_list(cmd->dev, old_list);
	if (moves)
		adopt_backing(region, &backing);
	region->pd->base.users--;
	pd->base.users++;
	region->pd = pd;
	return 0;
}

int cmd_rereg_mr(struct command *cmd)
{
	const struct ib_uverbs_rereg_mr *req = cmd->core.in;
	struct ib_uverbs_rereg_mr_resp *resp = cmd->core.out;
	struct registration reg = { req->start, req->length, req->hca_va, req->access_flags };
	bool moves = req->flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	struct mkey_status old;
	struct region *region;
	struct upd *pd;
	int err;

	if (!req->flags || req->flags & ~IBV_REREG_MR_FLAGS_SUPPORTED)
		return refuse(&cmd->why, "rereg-arguments", req->flags ? EOPNOTSUPP : EINVAL,
			      "flags %#x: name one or more of translation, PD and access",
			      req->flags);
	region = find_user_region(cmd, req->mr_handle);
	if (!region)
		return -EINVAL;
	old = region_status(region);
	if (!(req->flags & IBV_REREG_MR_CHANGE_ACCESS))
		reg.access = old.access;
	err = check_access_flags(cmd, reg.access);
	if (err)
		return err;
	pd = req->flags & IBV_REREG_MR_CHANGE_PD ? uobject_find(cmd, OBJECT_PD, req->pd_handle) :
						   region->pd;
	if (!pd)
		return -EINVAL;
	if (!moves)
		reg = (struct registration){ region->umem.address, old.length, old.iova,
					     reg.access };
	resp->lkey = resp->rkey = region->key;
	return reregister(cmd, region, pd, &reg, moves || needs_new_memory(old.access, reg.access));
}

int cmd_dereg_mr(struct command *cmd)
{
	const struct ib_uverbs_dereg_mr *req = cmd->core.in;

	return uobject_destroy(cmd, OBJECT_MR, req->mr_handle);
}

int method_query_mr(struct command *cmd)
{
	const struct region *region;
	struct mkey_status key;
	int err;

	region = find_user_region(cmd, attr_value(cmd, UVERBS_ATTR_QUERY_MR_HANDLE));
	if (!region)
		return -EINVAL;
	key = region_status(region);
	err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_LKEY, &key.key, sizeof(key.key));
	if (!err)
		err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_RKEY, &key.key, sizeof(key.key));
	if (!err)
		err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, &key.length,
				 sizeof(key.length));
	if (!err && attr_present(cmd, UVERBS_ATTR_QUERY_MR_RESP_IOVA))
		err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_IOVA, &key.iova, sizeof(key.iova));
	return err;
}

static int check_mappings(const struct umem *umem, uint64_t offset, uint64_t length, bool write,
			  struct refusal *why)
{
	struct phys_mem *phys = umem->dev->phys;
	unsigned int flags = write ? SURVEY_WRITABLE : 0;
	uint64_t start = umem->address + offset;
	struct survey mapping = { .end = start };
	int err = 0;

	nic_unlock(umem->dev->nic);
	for (; !err && mapping.end - start < length; flags |= SURVEY_ONWARD)
		err = phys->ops->survey(phys, umem->pin, mapping.end, flags, &mapping, why);
	nic_lock(umem->dev->nic);
	return err;
}

/* Only a caller that waits for the prefetch hears that its pages are not there. */
static int prefetch(struct command *cmd, const struct upd *pd, const struct ib_uverbs_sge *sge,
		    uint64_t advice, bool wait)
{
	struct nic *nic = cmd->dev->nic;
	bool write = advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	struct mkey_status key;

	if (nic_query_mkey(nic, sge->lkey, &key, NULL) || key.key != sge->lkey ||
	    key.mode != MKEY_ON_DEMAND)
		return refuse(&cmd->why, "advise-not-odp", ENOENT,
			      "lkey %#x is not that of an on-demand region", sge->lkey);
	if (key.pd != pd->pdn)
		return refuse(&cmd->why, "key-other-pd", EPERM, "lkey %#x is in PD %u, not %u",
			      sge->lkey, key.pd, pd->pdn);
	if (write && !(key.access & ACCESS_WRITES))
		return refuse(&cmd->why, "key-lacks-rights", EPERM, "lkey %#x is not writable",
			      sge->lkey);
	if (!wait || !sge->length)
		return 0;
	if (nic_check_range(nic, pd->pdn, sge->lkey, sge->addr, sge->length, &cmd->why)) {
		cmd->why.code = EFAULT;
		return -EFAULT;
	}
	if (advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT ||
	    !check_mappings(&((const struct region *)key.cookie)->umem, sge->addr - key.iova,
			    sge->length, write, &cmd->why))
		return 0;
	return refusal_prefix(&cmd->why, "page fault in %s %#x: ", key.title, key.key);
}

int method_advise_mr(struct command *cmd)
{
	struct ib_uverbs_sge sges[ADVICE_MAX];
	const struct upd *pd = attr_object(cmd, UVERBS_ATTR_ADVISE_MR_PD_HANDLE);
	uint64_t advice = attr_value(cmd, UVERBS_ATTR_ADVISE_MR_ADVICE);
	uint32_t flags;
	int err = require_feature(cmd, FEATURE_ODP, "on-demand paging"), size;

	if (err)
		return err;
	if (attr_flags(cmd, UVERBS_ATTR_ADVISE_MR_FLAGS, IB_UVERBS_ADVISE_MR_FLAG_FLUSH, &flags))
		return -EINVAL;
	size = attr_read(cmd, UVERBS_ATTR_ADVISE_MR_SGE_LIST, sges, sizeof(sges));
	if (size < 0)
		return size;
	if (advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return refuse(&cmd->why, "unknown-advice", EOPNOTSUPP,
			      "advice %" PRIu64 " is unknown", advice);
	if (size % sizeof(*sges))
		return refuse(&cmd->why, "advise-arguments", EINVAL,
			      "a list of %d bytes is no whole number of SGEs", size);
	for (size_t i = 0; !err && i < size / sizeof(*sges); i++)
		err = prefetch(cmd, pd, &sges[i], advice, flags);
	return err;
}
