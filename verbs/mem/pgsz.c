#include "verbs/mem/pgsz.h"

#include <inttypes.h>
#include <stdio.h>

/* No page may be larger than the lowest set bit of `bits`. */
static void restrict_to(struct pgsz *pgsz, uint64_t bits, enum pgsz_limit limit,
			const struct pgsz_segment *segment)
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

static void restrict_by_segment(struct pgsz *pgsz, const struct pgsz_segment *segment, bool last)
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

struct pgsz_scan pgsz_scan_start(const struct pgsz_query *query)
{
	struct pgsz_scan scan = {
		*query, .pgsz = { .limit = PGSZ_BITMAP, .form = query->form, .bit = 63 }
	};

	restrict_by_extent(&scan.pgsz, query);
	return scan;
}

/* The entry that starts at the scan's next page, of `count` in all. */
static struct pgsz_segment next_segment(const struct pgsz_scan *scan, uint64_t count)
{
	const struct pgsz_query *query = &scan->query;
	uint64_t first = scan->next_page, skipped = first ? 0 : query->iova % HOST_PAGE;
	uint64_t longest = MIN(query->max_segment / HOST_PAGE, count - first);
	const uint64_t *pages = query->pages + first;
	struct pgsz_segment segment = {
		.iova = align_down(query->iova, HOST_PAGE) + first * HOST_PAGE + skipped,
		.bus = pages[0] + skipped,
		.pages = 1,
		.starts_run = first && pages[0] != pages[-1] + HOST_PAGE,
	};

	segment.run = scan->latest.run + segment.starts_run;
	while (segment.pages < longest &&
	       pages[segment.pages] == pages[0] + segment.pages * HOST_PAGE)
		segment.pages++;
	return segment;
}

static void conclude(struct pgsz *pgsz, const struct pgsz_query *query)
{
	uint64_t fitting = query->bitmap & (UINT64_MAX >> (63 - pgsz->bit));

	if (fitting == query->bitmap)
		pgsz->limit = PGSZ_BITMAP;
	if (fitting) {
		pgsz->page_size = UINT64_C(1) << ilog2(fitting);
		pgsz->mtt_entries = pages_spanned(query->iova, query->length, pgsz->page_size);
	}
}

bool pgsz_scan_step(struct pgsz_scan *scan, uint64_t pages)
{
	uint64_t count = pages_spanned(scan->query.iova, scan->query.length, HOST_PAGE);
	uint64_t stop = scan->next_page + MIN(pages, count - scan->next_page);

	while (scan->next_page < stop) {
		struct pgsz_segment segment = next_segment(scan, count);

		scan->latest = segment;
		scan->next_page += segment.pages;
		restrict_by_segment(&scan->pgsz, &segment, scan->next_page == count);
		scan->pgsz.sg_entries++;
	}
	if (scan->next_page == count)
		conclude(&scan->pgsz, &scan->query);
	return scan->next_page == count;
}

struct pgsz pgsz_choose(const struct pgsz_query *query)
{
	struct pgsz_scan scan = pgsz_scan_start(query);

	pgsz_scan_step(&scan, UINT64_MAX);
	return scan.pgsz;
}

static PRINTF(1, 2) struct pgsz_reason because(const char *format, ...)
{
	struct pgsz_reason reason;
	va_list args;

	va_start(args, format);
	vsnprintf(reason.text, sizeof(reason.text), format, args);
	va_end(args);
	return reason;
}

struct pgsz_reason pgsz_explain(const struct pgsz *pgsz)
{
	switch (pgsz->limit) {
	case PGSZ_BITMAP:
		break;
	case PGSZ_REGION:
		return because("one page holds the whole region");
	case PGSZ_MISALIGNED:
		return because("run %" PRIu64 " has IOVA %#" PRIx64 " at PA %#" PRIx64
			       ", which differ in bit %u",
			       pgsz->run, pgsz->iova, pgsz->bus, pgsz->bit);
	case PGSZ_BREAK:
		return because("run %" PRIu64 " starts at IOVA %#" PRIx64 " (PA %#" PRIx64
			       "), which has bit %u set",
			       pgsz->run, pgsz->iova, pgsz->bus, pgsz->bit);
	case PGSZ_SEGMENT:
		return because(
			"the %d form takes bit %u from the scatterlist entry at IOVA %#" PRIx64
			" in run %" PRIu64,
			pgsz->form, pgsz->bit, pgsz->iova, pgsz->run);
	case PGSZ_LENGTH:
		return because("the 2019 form takes bit %u from the region's length", pgsz->bit);
	}
	return because("the NIC has no larger page size");
}

struct mtt pgsz_mtt(const struct pgsz_query *query, const struct pgsz *pgsz)
{
	return (struct mtt){ .count = pgsz->mtt_entries,
			     .first = query->iova % pgsz->page_size,
			     .length = query->length,
			     .shift = ilog2(pgsz->page_size) };
}

uint64_t pgsz_entry(const struct pgsz_query *query, const struct pgsz *pgsz, uint64_t index)
{
	uint64_t pages_before = (query->iova & (pgsz->page_size - 1)) / HOST_PAGE;
	uint64_t page = index ? index * (pgsz->page_size / HOST_PAGE) - pages_before : 0;

	return align_down(query->pages[page], pgsz->page_size);
}

void pgsz_fill(const struct pgsz_query *query, const struct pgsz *pgsz, struct mtt *mtt)
{
	struct pgsz_query own = *query;
	uint64_t *pages = mtt->pages;

	own.pages = pages;
	*mtt = pgsz_mtt(query, pgsz);
	mtt->pages = pages;
	for (uint64_t i = 0; i < mtt->count; i++)
		pages[i] = pgsz_entry(&own, pgsz, i);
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
