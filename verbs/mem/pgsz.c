#include "verbs/mem/pgsz.h"

#include <inttypes.h>

/* A scatterlist entry. The first starts at the region's first byte. */
struct segment {
	uint64_t iova, bus;
	uint64_t pages;
	uint64_t run;
	bool starts_run;
};

/* No page may be larger than the lowest set bit of `bits`. */
static void restrict_to(struct pgsz *pgsz, uint64_t bits, enum pgsz_limit limit,
			const struct segment *segment)
{
	if (!bits || __builtin_ctzll(bits) >= pgsz->bit)
		return;
	pgsz->bit = __builtin_ctzll(bits);
	pgsz->limit = limit;
	if (segment) {
		pgsz->run = segment->run;
		pgsz->iova = segment->iova;
		pgsz->bus = segment->bus;
	}
}

static void restrict_by_extent(struct pgsz *pgsz, const struct pgsz_query *query)
{
	uint64_t changing = query->iova ^ (query->iova + query->length - 1);

	if (query->form == PGSZ_2019)
		restrict_to(pgsz, roundup_pow2(MAX(query->length, HOST_PAGE)), PGSZ_LENGTH, NULL);
	else
		restrict_to(pgsz, query->bitmap & (UINT64_MAX << ilog2(changing | 1) << 1),
			    PGSZ_REGION, NULL);
}

static void restrict_by_segment(struct pgsz *pgsz, const struct segment *segment, bool last)
{
	bool first = pgsz->sg_entries == 0;

	restrict_to(pgsz, segment->iova ^ segment->bus, PGSZ_MISALIGNED, segment);
	if (first)
		return;
	if (pgsz->form == PGSZ_2019)
		restrict_to(pgsz, last ? 0 : segment->pages * HOST_PAGE, PGSZ_SEGMENT, segment);
	else if (segment->starts_run)
		restrict_to(pgsz, segment->iova, PGSZ_BREAK, segment);
	else if (pgsz->form == PGSZ_2020)
		restrict_to(pgsz, segment->iova, PGSZ_SEGMENT, segment);
}

struct pgsz pgsz_choose(const struct pgsz_query *query)
{
	struct pgsz pgsz = { .limit = PGSZ_BITMAP, .form = query->form, .bit = 63 };
	uint64_t count = pages_spanned(query->iova, query->length, HOST_PAGE);
	uint64_t longest = query->max_segment / HOST_PAGE, fitting;
	const uint64_t *pages = query->pages;
	struct segment segment = { 0 };

	restrict_by_extent(&pgsz, query);
	for (uint64_t i = 0; i < count; i += segment.pages, pgsz.sg_entries++) {
		uint64_t skipped = i ? 0 : query->iova % HOST_PAGE;

		segment.starts_run = i && pages[i] != pages[i - 1] + HOST_PAGE;
		segment.run += segment.starts_run;
		segment.iova = align_down(query->iova, HOST_PAGE) + i * HOST_PAGE + skipped;
		segment.bus = pages[i] + skipped;
		segment.pages = 1;
		while (segment.pages < longest && i + segment.pages < count &&
		       pages[i + segment.pages] == pages[i] + segment.pages * HOST_PAGE)
			segment.pages++;
		restrict_by_segment(&pgsz, &segment, i + segment.pages == count);
	}
	fitting = query->bitmap & (UINT64_MAX >> (63 - pgsz.bit));
	if (fitting == query->bitmap)
		pgsz.limit = PGSZ_BITMAP;
	if (fitting) {
		pgsz.page_size = UINT64_C(1) << ilog2(fitting);
		pgsz.mtt_entries = pages_spanned(query->iova, query->length, pgsz.page_size);
	}
	return pgsz;
}

struct refusal pgsz_explain(const struct pgsz *pgsz)
{
	struct refusal why = { .text = "" };

	switch (pgsz->limit) {
	case PGSZ_BITMAP:
		refuse(&why, "pgsz", 0, "the NIC has no larger page size");
		break;
	case PGSZ_REGION:
		refuse(&why, "pgsz", 0, "one page holds the whole region");
		break;
	case PGSZ_MISALIGNED:
		refuse(&why, "pgsz", 0,
		       "run %" PRIu64 " has IOVA %#" PRIx64 " at PA %#" PRIx64
		       ", which differ in bit %u",
		       pgsz->run, pgsz->iova, pgsz->bus, pgsz->bit);
		break;
	case PGSZ_BREAK:
		refuse(&why, "pgsz", 0,
		       "run %" PRIu64 " starts at IOVA %#" PRIx64 " (PA %#" PRIx64
		       "), which has bit %u set",
		       pgsz->run, pgsz->iova, pgsz->bus, pgsz->bit);
		break;
	case PGSZ_SEGMENT:
		refuse(&why, "pgsz", 0,
		       "the %d form takes bit %u from the scatterlist entry at IOVA %#" PRIx64
		       " in run %" PRIu64,
		       pgsz->form, pgsz->bit, pgsz->iova, pgsz->run);
		break;
	case PGSZ_LENGTH:
		refuse(&why, "pgsz", 0, "the 2019 form takes bit %u from the region's length",
		       pgsz->bit);
		break;
	}
	return why;
}

void pgsz_fill(const struct pgsz_query *query, const struct pgsz *pgsz, struct mtt *mtt)
{
	uint64_t per_entry = pgsz->page_size / HOST_PAGE;

	mtt->count = pgsz->mtt_entries;
	mtt->first = query->iova % pgsz->page_size;
	mtt->length = query->length;
	mtt->shift = ilog2(pgsz->page_size);
	for (uint64_t i = 0; i < mtt->count; i++)
		mtt->pages[i] =
			align_down(mtt->pages[i ? i * per_entry - mtt->first / HOST_PAGE : 0],
				   pgsz->page_size);
}

uint64_t pgsz_table_size(const struct model *model, uint64_t entries)
{
	uint64_t smallest = model->mtt_table_size;

	for (uint64_t sizes = smallest | (model->mr_page_sizes & -smallest); sizes;
	     sizes &= sizes - 1) {
		uint64_t per_table = (sizes & -sizes) / sizeof(uint64_t);

		if (howmany(entries, per_table) <= per_table)
			return sizes & -sizes;
	}
	return 0;
}
