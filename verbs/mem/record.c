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

static int add_page(struct command *cmd, const struct record_page *key, struct record_page **added)
{
	struct record_page *page = malloc(sizeof(*page));
	int err;

	if (!page)
		return refuse_memory(&cmd->why, "a doorbell record");
	*page = *key;
	err = umem_pin_queue(cmd, &page->umem, key->address, getpagesize(), "doorbell record");
	if (!err && !tsearch(page, &cmd->uctx->record_pages, compare_pages)) {
		umem_release(&page->umem);
		err = refuse_memory(&cmd->why, "a doorbell record");
	}
	if (err)
		free(page);
	else
		*added = page;
	return err;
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
	int err = 0;

	if (address % size)
		return refuse(&cmd->why, "record-unaligned", EINVAL,
			      "the doorbell record at %#" PRIx64 " is not aligned to %u bytes",
			      address, size);
	if (!page)
		err = add_page(cmd, &key, &page);
	if (!page)
		return err;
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
