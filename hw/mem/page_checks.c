#include "hw/mem/page_checks.h"

#include <inttypes.h>
#include <stdio.h>

#include "hw/core/nic.h"
#include "hw/mem/key_list.h"
#include "util/parse.h"

#define LEAST_PAGE_SHIFT 12

/* A command's list is padded with zeros. Yet a page that is large enough may start at 0. */
static bool is_empty(const struct mtt *mtt, uint64_t index)
{
	return mtt->pages[index] == PAGE_ABSENT || (index && !mtt->pages[index]);
}

void check_page_alignment(struct nic *nic, const char *what, const struct mtt *mtt)
{
	if (!nic_checks_guest(nic))
		return;
	for (uint64_t i = 0; i < mtt->count; i++) {
		if (!(mtt->pages[i] % mtt_page_size(mtt)))
			continue;
		nic_explain(nic, 0, NOTE_FINDING, "page-misaligned",
			    "%s: entry %" PRIu64 " of its list is %#" PRIx64
			    ", which starts no page of %s",
			    what, i, mtt->pages[i], format_size(mtt_page_size(mtt)).text);
		return;
	}
}

static void report_count(struct nic *nic, const char *what, const struct mkey *mkey,
			 uint64_t present)
{
	uint64_t needed = mkey_pages_needed(mkey);

	nic_explain(nic, 0, NOTE_FINDING,
		    present < needed ? "page-list-too-short" : "page-list-too-long",
		    "%s: %" PRIu64 " bytes at %#" PRIx64 " take %" PRIu64
		    " pages of %s, but its list has %" PRIu64,
		    what, mkey->length, mkey->iova, needed,
		    format_size(mtt_page_size(&mkey->mtt)).text, present);
}

void check_key_pages(struct nic *nic, const struct mkey *mkey, uint64_t listed, enum list_end end)
{
	struct mtt used = mkey->mtt;
	uint64_t needed, present = 0;
	char what[48];

	if (!nic_checks_guest(nic) || mkey->mode != MKEY_MTT || !mkey->valid || !mkey->length)
		return;
	snprintf(what, sizeof(what), "%s %#x", mkey->title, mkey->key);
	if (used.shift < LEAST_PAGE_SHIFT) {
		nic_explain(nic, 0, NOTE_FINDING, "page-size",
			    "%s: its pages have 2^%u bytes; the least is 2^%u", what, used.shift,
			    LEAST_PAGE_SHIFT);
		return;
	}
	needed = mkey_pages_needed(mkey);
	used.count = MIN(used.count, listed);
	while (present < used.count && !is_empty(&used, present))
		present++;
	if (present < needed || (present > needed && end == LIST_END_EXACT))
		report_count(nic, what, mkey, present);
	used.count = MIN(present, needed);
	check_page_alignment(nic, what, &used);
}
