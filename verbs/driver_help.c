#include "verbs/driver_help.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "verbs/mem/umem.h"

struct record_page {
	struct ucontext *uctx;
	const struct process *process;
	uint64_t address;
	uint32_t users;
	struct umem umem;
};

static int compare_pages(const void *left, const void *right)
{
	const struct record_page *a = left, *b = right;

	if (a->process != b->process)
		return (uintptr_t)a->process < (uintptr_t)b->process ? -1 : 1;
	return (a->address > b->address) - (a->address < b->address);
}

int record_map(struct command *cmd, struct record *record, uint64_t address, uint32_t size)
{
	struct record_page key = {
		.uctx = cmd->uctx,
		.process = cmd->call->process,
		.address = align_down(address, getpagesize()),
	};
	struct record_page **found = tfind(&key, &cmd->uctx->record_pages, compare_pages);
	struct record_page *page = found ? *found : NULL;

	if (address % size)
		return refuse(&cmd->why, "record-unaligned", EINVAL,
			      "the doorbell record at %#" PRIx64 " is not aligned to %u bytes",
			      address, size);
	if (!page) {
		int err;

		page = xzalloc(sizeof(*page));
		*page = key;
		err = umem_pin_queue(cmd, &page->umem, key.address, getpagesize(),
				     "doorbell record");
		if (err) {
			free(page);
			return err;
		}
		if (!tsearch(page, &cmd->uctx->record_pages, compare_pages))
			abort();
	}
	page->users++;
	*record = (struct record){ &page->umem.mtt, address - key.address };
	return 0;
}

void record_unmap(struct record *record)
{
	struct record_page *page;

	if (!record->page)
		return;
	page = container_of(record->page, struct record_page, umem.mtt);
	if (--page->users)
		return;
	tdelete(page, &page->uctx->record_pages, compare_pages);
	umem_release(&page->umem);
	free(page);
}

int run_kernel_qp(struct command *cmd, void *qp_rings, void *cq_rings)
{
	struct nic *nic = &cmd->dev->nic;
	struct cq cq = { .depth = 1, .rings = cq_rings };
	struct qp qp = {
		.type = IBV_QPT_RC,
		.send_cq = &cq,
		.privileged = true,
		.rings = qp_rings,
		.attr = { .route = { .src = nic->port->addr, .dst = nic->port->addr },
			  .mtu = nic->port->mtu },
	};
	int err = 0;

	if (cq_add(nic, &cq))
		return refuse_exhausted(cmd, "max_cq", cmd->model->max_cq);
	if (qp_add(nic, &qp)) {
		cq_remove(&cq);
		return refuse_exhausted(cmd, "max_qp", cmd->model->max_qp);
	}
	qp_set_state(&qp, IBV_QPS_INIT);
	qp_set_state(&qp, IBV_QPS_RTR);
	qp_set_state(&qp, IBV_QPS_RTS);
	while (qp_serve(&qp))
		continue;
	if (qp.state != IBV_QPS_RTS)
		err = refuse(&cmd->why, nic->why.name, EINVAL, "%s", nic->why.text);
	qp_remove(&qp);
	cq_remove(&cq);
	return err;
}
