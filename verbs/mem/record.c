#include "verbs/mem/record.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/abi/command.h"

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

static struct record_page *add_page(struct command *cmd, const struct record_page *key)
{
	struct record_page *page = malloc(sizeof(*page));

	if (!page) {
		refuse_memory(&cmd->why, "a doorbell record");
		return NULL;
	}
	*page = *key;
	if (umem_pin_queue(cmd, &page->umem, key->address, getpagesize(), "doorbell record")) {
		free(page);
		return NULL;
	}
	if (tsearch(page, &cmd->uctx->record_pages, compare_pages))
		return page;
	umem_release(&page->umem);
	free(page);
	refuse_memory(&cmd->why, "a doorbell record");
	return NULL;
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
	if (!page)
		page = add_page(cmd, &key);
	if (!page)
		return -cmd->why.code;
	page->users++;
	*record = (struct record){ page, mtt_translate(&page->umem.mtt, address - key.address) };
	return 0;
}

void record_unmap(struct record *record)
{
	struct record_page *page = record->page;

	if (!page || --page->users)
		return;
	tdelete(page, &page->uctx->record_pages, compare_pages);
	umem_release(&page->umem);
	free(page);
}
