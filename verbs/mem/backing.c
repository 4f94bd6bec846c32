#include "verbs/mem/backing.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hw/faults.h"
#include "util/shortage.h"
#include "verbs/abi/progress.h"
#include "verbs/mem/reclaim.h"

/* Pages or entries that are dealt with between two looks at the clock. */
#define STEP_ENTRIES (1U << 16)
/* Past this much of an on-demand region, even pages that are in memory fault at first. */
#define SNAPSHOT_MAX (64 * GiB)

/* From a pinned list of host pages to the MTT. */
struct mtt_build {
	struct registration reg;
	struct umem umem;
	struct pgsz_scan scan;
	uint64_t *entries; /* NULL while the host pages serve as they are */
	uint64_t filled;
};

static void discard_build(void *state)
{
	struct mtt_build *build = state;

	reclaim_list(build->umem.dev, build->entries);
	umem_release(&build->umem);
}

static int check_choice(struct command *cmd, const struct pgsz_scan *scan)
{
	const struct model *model = cmd->model;
	const struct pgsz *pgsz = &scan->pgsz;
	uint64_t bitmap = scan->query.bitmap;

	if (!pgsz->page_size)
		return refuse(&cmd->why, "no-page-size-fits", EINVAL,
			      "no page size fits: the smallest is %s (page_sizes), and %s",
			      format_size(bitmap & -bitmap).text, pgsz_explain(pgsz).text);
	if (model->mtt_table_size && !pgsz_table_size(model, pgsz->mtt_entries))
		return refuse(
			&cmd->why, "mtt-too-large", ERANGE,
			"%" PRIu64
			" MTT entries are more than %s's two levels of tables hold at any of its page sizes; larger pages need fewer",
			pgsz->mtt_entries, model->title);
	return 0;
}

static int fill_entries(struct command *cmd, struct mtt_build *build)
{
	const struct pgsz_scan *scan = &build->scan;
	uint64_t count = scan->pgsz.mtt_entries;

	if (!build->entries)
		build->entries = reallocarray(NULL, count, sizeof(*build->entries));
	if (!build->entries)
		return refuse_memory(&cmd->why, "a translation table");
	for (;;) {
		for (uint64_t end = MIN(count, build->filled + STEP_ENTRIES); build->filled < end;
		     build->filled++)
			build->entries[build->filled] =
				pgsz_entry(&scan->query, &scan->pgsz, build->filled);
		if (build->filled == count)
			return 0;
		if (progress_is_due(cmd))
			return -ERESTART;
	}
}

/* It needs no lock. */
static int continue_build(struct command *cmd, struct mtt_build *build)
{
	int err;

	while (!pgsz_scan_step(&build->scan, STEP_ENTRIES))
		if (progress_is_due(cmd))
			return -ERESTART;
	err = check_choice(cmd, &build->scan);
	if (err || build->scan.pgsz.page_size == HOST_PAGE)
		return err;
	return fill_entries(cmd, build);
}

static int start_build(struct command *cmd, const struct registration *reg, struct mtt_build *build)
{
	bool writable = reg->access & (ACCESS_WRITES | IBV_ACCESS_MW_BIND);
	struct pgsz_query query = {
		.iova = reg->iova,
		.length = reg->length,
		.max_segment = max_segment_of(&cmd->dev->config.memory),
		.bitmap = cmd->model->mr_page_sizes,
		.form = fault_setting(cmd->dev->nic, PGSZ_SETTING),
	};
	int err;

	*build = (struct mtt_build){ .reg = *reg };
	err = umem_pin(cmd, &build->umem, reg->address, reg->length,
		       UMEM_LOCKED | (writable ? UMEM_WRITABLE : 0), "the region");
	if (err)
		return err;
	query.pages = build->umem.mtt.pages;
	build->scan = pgsz_scan_start(&query);
	return 0;
}

static bool resume_build(struct command *cmd, const struct registration *reg,
			 struct mtt_build *build)
{
	const struct registration *old = &build->reg;

	if (!progress_restore(cmd, PROGRESS_VERB, build, sizeof(*build), discard_build))
		return false;
	if (old->address == reg->address && old->length == reg->length && old->iova == reg->iova &&
	    old->access == reg->access)
		return true;
	discard_build(build);
	return false;
}

static int prepare_pinned(struct command *cmd, const struct registration *reg,
			  struct backing *backing)
{
	struct mtt *mtt = &backing->config.mtt;
	struct mtt_build build;
	int err = resume_build(cmd, reg, &build) ? 0 : start_build(cmd, reg, &build);

	if (err)
		return err;
	nic_unlock(cmd->dev->nic);
	err = continue_build(cmd, &build);
	nic_lock(cmd->dev->nic);
	if (err == -ERESTART)
		return progress_save(cmd, PROGRESS_VERB, &build, sizeof(build), discard_build);
	if (err) {
		discard_build(&build);
		return err;
	}
	*mtt = pgsz_mtt(&build.scan.query, &build.scan.pgsz);
	mtt->pages = build.entries ? build.entries : build.umem.mtt.pages;
	if (build.entries)
		reclaim_list(cmd->dev, build.umem.mtt.pages);
	build.umem.mtt.pages = NULL;
	backing->umem = build.umem;
	backing->pgsz = build.scan.pgsz;
	return 0;
}

/* As in Linux, an explicit on-demand region starts with the pages that are in memory. */
struct snapshot {
	struct umem umem;
	uint64_t done, pages;
};

static void discard_snapshot(void *snapshot)
{
	umem_release(&((struct snapshot *)snapshot)->umem);
}

static int start_snapshot(struct command *cmd, uint64_t address, struct snapshot *snapshot)
{
	struct phys_mem *phys = cmd->dev->phys;
	struct process *process = cmd->call->process;

	if (progress_restore(cmd, PROGRESS_VERB, snapshot, sizeof(*snapshot), discard_snapshot)) {
		if (snapshot->umem.address == address)
			return 0;
		discard_snapshot(snapshot);
	}
	*snapshot = (struct snapshot){
		.umem = { .dev = cmd->dev, .process = process, .address = address }
	};
	return phys->ops->open(phys, process, &snapshot->umem.pin, &cmd->why);
}

static int prepare_on_demand(struct command *cmd, const struct registration *reg, struct umem *umem)
{
	bool is_implicit = reg->length == UINT64_MAX;
	struct snapshot snapshot;
	int err;

	if (!reg->length || reg->address + reg->length < reg->address)
		return refuse(&cmd->why, "odp-range", EINVAL,
			      "%" PRIu64 " bytes at %#" PRIx64
			      " are empty or wrap; an implicit region is SIZE_MAX bytes at 0",
			      reg->length, reg->address);
	err = start_snapshot(cmd, reg->address, &snapshot);
	if (err)
		return err;
	if (!is_implicit)
		err = on_demand_map(cmd, &snapshot.umem, reg->address,
				    MIN(reg->length, SNAPSHOT_MAX), &snapshot.done,
				    &snapshot.pages);
	if (err == -ERESTART)
		return progress_save(cmd, PROGRESS_VERB, &snapshot, sizeof(snapshot),
				     discard_snapshot);
	if (err)
		discard_snapshot(&snapshot);
	else
		*umem = snapshot.umem;
	return err;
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

int backing_prepare(struct command *cmd, const struct registration *reg, struct backing *backing)
{
	bool on_demand = reg->access & IBV_ACCESS_ON_DEMAND;
	int err = check_range(cmd, reg);

	if (err)
		return err;
	*backing = (struct backing){ .kind = on_demand ? REGION_ON_DEMAND : REGION_PINNED };
	backing->config = region_config(backing->kind);
	backing->config.iova = reg->iova;
	backing->config.length = reg->length;
	return on_demand ? prepare_on_demand(cmd, reg, &backing->umem) :
			   prepare_pinned(cmd, reg, backing);
}

void backing_release(struct device *dev, struct backing *backing)
{
	reclaim_list(dev, backing->config.mtt.pages);
	umem_release(&backing->umem);
}
