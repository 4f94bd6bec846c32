/* Memory regions, pinned and on demand. */
#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "hw/faults.h"
#include "util/shortage.h"
#include "verbs/mem/region.h"

/* The most SGEs that one ioctl attribute can carry. */
#define ADVICE_MAX (UINT16_MAX / sizeof(struct ib_uverbs_sge))

struct registration {
	uint64_t address, length, iova;
	unsigned int access;
};

static int build_mtt(struct command *cmd, uint64_t iova, struct mtt *mtt, struct pgsz *pgsz)
{
	const struct model *model = cmd->model;
	struct pgsz_query query = {
		.pages = mtt->pages,
		.iova = iova,
		.length = mtt->length,
		.max_segment = max_segment_of(&cmd->dev->config.memory),
		.bitmap = model->mr_page_sizes,
		.form = fault_setting(cmd->dev->nic, PGSZ_SETTING),
	};

	*pgsz = pgsz_choose(&query);
	if (!pgsz->page_size)
		return refuse(&cmd->why, "no-page-size-fits", EINVAL,
			      "no page size fits: the smallest is %s (page_sizes), and %s",
			      format_size(query.bitmap & -query.bitmap).text,
			      pgsz_explain(pgsz).text);
	if (model->mtt_table_size && !pgsz_table_size(model, pgsz->mtt_entries))
		return refuse(
			&cmd->why, "mtt-too-large", ERANGE,
			"%" PRIu64
			" MTT entries are more than %s's two levels of tables hold at any of its page sizes; larger pages need fewer",
			pgsz->mtt_entries, model->title);
	pgsz_fill(&query, pgsz, mtt);
	mtt->pages = xreallocarray(mtt->pages, mtt->count, sizeof(*mtt->pages));
	return 0;
}

int region_page_fault(void *front_end, void *region, uint64_t offset, uint64_t length, bool write,
		      uint64_t *bus, struct refusal *why)
{
	const struct umem *umem = &((const struct region *)region)->umem;
	struct phys_mem *phys = umem->dev->phys;

	return phys->ops->fault(phys, umem->pin, umem->address + offset, length, write, bus, why);
}

static int attach_on_demand(struct command *cmd, struct umem *umem, const struct registration *reg)
{
	struct phys_mem *phys = cmd->dev->phys;
	struct page_range nothing = { .process = cmd->call->process };

	if (!reg->length || reg->address + reg->length < reg->address)
		return refuse(&cmd->why, "odp-range", EINVAL,
			      "%" PRIu64 " bytes at %#" PRIx64
			      " are empty or wrap; an implicit region is SIZE_MAX bytes at 0",
			      reg->length, reg->address);
	*umem = (struct umem){ .dev = cmd->dev,
			       .process = nothing.process,
			       .address = reg->address };
	return phys->ops->pin(phys, &nothing, NULL, &umem->pin, &cmd->why);
}

static int check_range(struct command *cmd, const struct registration *reg)
{
	if ((reg->address ^ reg->iova) % system_page_size())
		return refuse(&cmd->why, "iova-offset", EINVAL,
			      "address %#" PRIx64 " and IOVA %#" PRIx64
			      " must have the same offset in a %s page",
			      reg->address, reg->iova, format_size(system_page_size()).text);
	if (model_check_mr_size(cmd->model, reg->length, &cmd->why))
		return -EINVAL;
	if (reg->iova != reg->address && reg->length && reg->iova + reg->length - 1 < reg->iova)
		return refuse(&cmd->why, "iova-wraps", EINVAL,
			      "%" PRIu64 " bytes at IOVA %#" PRIx64 " wrap around", reg->length,
			      reg->iova);
	return 0;
}

/* The memory of a registration, before its key leads there. */
struct backing {
	enum region_kind kind;
	struct umem umem;
	struct pgsz pgsz;
	struct mkey_config config; /* it has the list of pages */
};

static int prepare_backing(struct command *cmd, const struct registration *reg,
			   struct backing *backing)
{
	bool on_demand = reg->access & IBV_ACCESS_ON_DEMAND;
	bool writable = reg->access & (ACCESS_WRITES | IBV_ACCESS_MW_BIND);
	struct umem *umem = &backing->umem;
	int err = check_range(cmd, reg);

	if (err)
		return err;
	*backing = (struct backing){ .kind = on_demand ? REGION_ON_DEMAND : REGION_PINNED };
	backing->config = region_config(backing->kind);
	backing->config.iova = reg->iova;
	backing->config.length = reg->length;
	if (on_demand)
		return attach_on_demand(cmd, umem, reg);
	err = umem_pin(cmd, umem, reg->address, reg->length,
		       UMEM_LOCKED | (writable ? UMEM_WRITABLE : 0), "the region");
	if (err)
		return err;
	err = build_mtt(cmd, reg->iova, &umem->mtt, &backing->pgsz);
	if (err) {
		umem_release(umem);
		return err;
	}
	backing->config.mtt = umem->mtt;
	umem->mtt.pages = NULL;
	return 0;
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
	err = prepare_backing(cmd, &reg, &backing);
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
	int err = moves ? prepare_backing(cmd, reg, &backing) : 0;

	if (err)
		return err;
	backing.config.pd = pd->pdn;
	backing.config.access = reg->access;
	err = nic_modify_mkey(cmd->dev->nic, region->key, &backing.config, changes, NULL,
			      &cmd->why);
	if (err) {
		free(backing.config.mtt.pages);
		umem_release(&backing.umem);
		return err;
	}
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
	uint64_t handle;
	int err = attr_value(cmd, UVERBS_ATTR_QUERY_MR_HANDLE, &handle);

	if (err)
		return err;
	region = find_user_region(cmd, handle);
	if (!region)
		return -EINVAL;
	key = region_status(region);
	err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_LKEY, &key.key, sizeof(key.key));
	err = err ?: attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_RKEY, &key.key, sizeof(key.key));
	if (!err)
		err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, &key.length,
				 sizeof(key.length));
	if (!err && attr_present(cmd, UVERBS_ATTR_QUERY_MR_RESP_IOVA))
		err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_IOVA, &key.iova, sizeof(key.iova));
	return err;
}

/* Only a caller that waits for the prefetch hears that its pages are not there. */
static int prefetch(struct command *cmd, const struct upd *pd, const struct ib_uverbs_sge *sge,
		    uint64_t advice, bool wait)
{
	struct nic *nic = cmd->dev->nic;
	bool write = advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	struct mkey_status key;
	uint64_t bus;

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
	    !region_page_fault(cmd->dev, key.cookie, sge->addr - key.iova, sge->length, write, &bus,
			       &cmd->why))
		return 0;
	return refusal_prefix(&cmd->why, "page fault in %s %#x: ", key.title, key.key);
}

int method_advise_mr(struct command *cmd)
{
	struct ib_uverbs_sge sges[ADVICE_MAX];
	uint64_t handle, advice, flags = 0;
	const struct upd *pd;
	int err = require_feature(cmd, FEATURE_ODP, "on-demand paging"), size;

	if (err)
		return err;
	if (attr_value(cmd, UVERBS_ATTR_ADVISE_MR_PD_HANDLE, &handle) ||
	    attr_value(cmd, UVERBS_ATTR_ADVISE_MR_ADVICE, &advice) ||
	    attr_read(cmd, UVERBS_ATTR_ADVISE_MR_FLAGS, &flags, sizeof(flags)) < 0)
		return -EINVAL;
	size = attr_read(cmd, UVERBS_ATTR_ADVISE_MR_SGE_LIST, sges, sizeof(sges));
	if (size < 0)
		return size;
	pd = uobject_find(cmd, OBJECT_PD, handle);
	if (!pd)
		return -EINVAL;
	if (advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return refuse(&cmd->why, "unknown-advice", EOPNOTSUPP,
			      "advice %" PRIu64 " is unknown", advice);
	if (flags & ~IB_UVERBS_ADVISE_MR_FLAG_FLUSH || !size || size % sizeof(*sges))
		return refuse(&cmd->why, "advise-arguments", EINVAL,
			      "flags %#" PRIx64 " or the list of %d bytes make no sense", flags,
			      size);
	for (size_t i = 0; !err && i < size / sizeof(*sges); i++)
		err = prefetch(cmd, pd, &sges[i], advice, flags);
	return err;
}
