/* The page faults of on-demand regions, and their prefetching. */
#include <inttypes.h>

#include "verbs/abi/progress.h"
#include "verbs/mem/region.h"

/* The most SGEs that one ioctl attribute can carry. */
#define ADVICE_MAX (UINT16_MAX / sizeof(struct ibv_sge))
/* Mapping this much takes some 100 us. */
#define MAP_PIECE (16 * MiB)

struct advice {
	const struct upd *pd;
	uint64_t kind; /* an enum ib_uverbs_advise_mr_advice */
	bool waits;    /* only a caller that does hears that its pages are not there */
};

/* How far a prefetch has come. */
struct prefetch {
	size_t index;
	uint64_t done;	   /* bytes of that SGE */
	bool is_populated; /* the caller has faulted its pages in */
};

int region_page_fault(void *front_end, void *cookie, const struct page_request *request,
		      uint64_t *bus, struct refusal *why)
{
	struct region *region = cookie;
	struct phys_mem *phys = region->umem.dev->phys;
	struct page_request at = *request;
	int64_t pages;

	at.address += region->umem.address;
	pages = phys->ops->fault(phys, region->umem.pin, &at, bus, why);
	if (pages <= 0)
		return (int)pages;
	region->page_faults += pages;
	return 1;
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

static int find_key(struct command *cmd, const struct advice *advice, uint32_t lkey,
		    struct mkey_status *key)
{
	if (nic_query_mkey(cmd->dev->nic, lkey, key, NULL) || key->key != lkey ||
	    key->mode != MKEY_ON_DEMAND)
		return refuse(&cmd->why, "advise-not-odp", ENOENT,
			      "lkey %#x is not that of an on-demand region", lkey);
	if (key->pd != advice->pd->pdn)
		return refuse(&cmd->why, "key-other-pd", EPERM, "lkey %#x is in PD %u, not %u",
			      lkey, key->pd, advice->pd->pdn);
	if (advice->kind == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE && !(key->access & ACCESS_WRITES))
		return refuse(&cmd->why, "key-lacks-rights", EPERM, "lkey %#x is not writable",
			      lkey);
	return 0;
}

static int check_sge(struct command *cmd, const struct advice *advice, const struct ibv_sge *sge)
{
	struct mkey_status key;
	int err = find_key(cmd, advice, sge->lkey, &key);

	if (err || !advice->waits || !sge->length)
		return err;
	if (nic_check_range(cmd->dev->nic, key.pd, sge->lkey, sge->addr, sge->length, &cmd->why)) {
		cmd->why.code = EFAULT;
		return -EFAULT;
	}
	if (advice->kind == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT ||
	    !check_mappings(&((const struct region *)key.cookie)->umem, sge->addr - key.iova,
			    sge->length, advice->kind == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
			    &cmd->why))
		return 0;
	return refusal_prefix(&cmd->why, "page fault in %s %#x: ", key.title, key.key);
}

/* A fault may be slow, so it is left to the caller's thread, if the region is of its process. */
static int populate(struct command *cmd, const struct advice *advice, const struct umem *umem,
		    uint64_t start, uint64_t end, struct prefetch *prefetch)
{
	struct errand *errand = &cmd->progress->errand;
	bool has_failed = errand->error;

	*errand = (struct errand){ 0 };
	if (has_failed && advice->waits)
		return refuse(&cmd->why, "no-page", EFAULT,
			      "the mapping at %#" PRIx64 " lacks a page, as a SIGBUS would show",
			      start);
	if (prefetch->is_populated || advice->kind == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT ||
	    umem->process != cmd->call->process)
		return 0;
	errand->kind = advice->kind == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE ? ERRAND_FAULT_WRITE :
									     ERRAND_FAULT_READ;
	errand->start = start;
	errand->end = end;
	prefetch->is_populated = true;
	return -ERESTART;
}

static int prefetch_sge(struct command *cmd, const struct advice *advice, const struct ibv_sge *sge,
			struct prefetch *prefetch)
{
	struct mkey_status key;
	struct region *region;
	uint64_t start;
	int err = find_key(cmd, advice, sge->lkey, &key);

	if (err || !sge->length ||
	    nic_check_range(cmd->dev->nic, key.pd, sge->lkey, sge->addr, sge->length, NULL))
		return err;
	region = key.cookie;
	start = region->umem.address + (sge->addr - key.iova);
	err = populate(cmd, advice, &region->umem, start, start + sge->length, prefetch);
	return err ? err :
		     on_demand_map(cmd, &region->umem, start, sge->length, &prefetch->done,
				   &region->page_prefetches);
}

int on_demand_map(struct command *cmd, const struct umem *umem, uint64_t start, uint64_t length,
		  uint64_t *done, uint64_t *pages)
{
	struct phys_mem *phys = cmd->dev->phys;

	while (*done < length) {
		uint64_t piece = MIN(length - *done, MAP_PIECE);
		int64_t count = phys->ops->map(phys, umem->pin, start + *done, piece, &cmd->why);

		if (count < 0)
			return (int)count;
		*pages += count;
		*done += piece;
		if (*done < length && progress_is_due(cmd))
			return -ERESTART;
	}
	return 0;
}

static void discard_prefetch(void *state)
{
}

static int prefetch_list(struct command *cmd, const struct advice *advice,
			 const struct ibv_sge *sges, size_t count)
{
	struct prefetch prefetch = { 0 };
	int err = 0;

	if (!progress_restore(cmd, PROGRESS_VERB, &prefetch, sizeof(prefetch), discard_prefetch))
		for (size_t i = 0; !err && i < count; i++)
			err = check_sge(cmd, advice, &sges[i]);
	while (!err && prefetch.index < count) {
		err = prefetch_sge(cmd, advice, &sges[prefetch.index], &prefetch);
		if (err)
			break;
		prefetch = (struct prefetch){ .index = prefetch.index + 1 };
		if (prefetch.index < count && progress_is_due(cmd))
			err = -ERESTART;
	}
	if (err != -ERESTART)
		return err;
	return progress_save(cmd, PROGRESS_VERB, &prefetch, sizeof(prefetch), discard_prefetch);
}

int method_advise_mr(struct command *cmd)
{
	struct ibv_sge sges[ADVICE_MAX];
	struct advice advice = { .pd = attr_object(cmd, UVERBS_ATTR_ADVISE_MR_PD_HANDLE),
				 .kind = attr_value(cmd, UVERBS_ATTR_ADVISE_MR_ADVICE) };
	uint32_t flags;
	int err = require_feature(cmd, FEATURE_ODP, "on-demand paging"), size;

	if (err)
		return err;
	if (attr_flags(cmd, UVERBS_ATTR_ADVISE_MR_FLAGS, IBV_ADVISE_MR_FLAG_FLUSH, &flags))
		return -EINVAL;
	size = attr_read(cmd, UVERBS_ATTR_ADVISE_MR_SGE_LIST, sges, sizeof(sges));
	if (size < 0)
		return size;
	if (advice.kind > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return refuse(&cmd->why, "unknown-advice", EOPNOTSUPP,
			      "advice %" PRIu64 " is unknown", advice.kind);
	if (size % sizeof(*sges))
		return refuse(&cmd->why, "advise-arguments", EINVAL,
			      "a list of %d bytes is no whole number of SGEs", size);
	advice.waits = flags;
	return prefetch_list(cmd, &advice, sges, size / sizeof(*sges));
}
