/* The pinned pages that hold doorbell records. */
#include <inttypes.h>
#include <stdlib.h>

#include "verbs/hns/hns.h"

struct record_page {
	LIST_ENTRY(record_page) link;
	uint64_t address;
	uint32_t users;
	struct umem umem;
};

static struct record_page *find_page(const struct command *cmd, uint64_t address)
{
	struct record_page *page;

	LIST_FOREACH(page, &hns_context(cmd->uctx)->record_pages, link)
		if (page->address == address && page->umem.process == cmd->call->process)
			break;
	return page;
}

int hns_record_map(struct command *cmd, struct hns_record *record, uint64_t address,
		   const char *what)
{
	uint64_t base = align_down(address, HNS_PAGE_SIZE);
	struct record_page *page = find_page(cmd, base);

	if (address % sizeof(uint32_t))
		return refuse(cmd, EINVAL, "the %s at %#" PRIx64 " is not aligned to 4 bytes", what,
			      address);
	if (!page) {
		struct umem umem = { 0 };
		int ret = umem_pin_queue(cmd, &umem, base, HNS_PAGE_SIZE, what);

		if (ret)
			return ret;
		page = xzalloc(sizeof(*page));
		page->address = base;
		page->umem = umem;
		LIST_INSERT_HEAD(&hns_context(cmd->uctx)->record_pages, page, link);
	}
	page->users++;
	*record = (struct hns_record){ .page = &page->umem.mtt, .offset = address - base };
	return 0;
}

void hns_record_unmap(struct hns_record *record)
{
	struct record_page *page;

	if (!record->page)
		return;
	page = container_of(record->page, struct record_page, umem.mtt);
	if (!--page->users) {
		LIST_REMOVE(page, link);
		umem_release(&page->umem);
		free(page);
	}
}
