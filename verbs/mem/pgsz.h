/* The scatterlist of a region's pages, and the choice of the page size for its MTT. */
#pragma once

#include "hw/mtt.h"
#include "verbs/mem/config.h"
#include "verbs/mem/phys.h"

/* The name under which a fault rule chooses the form. */
#define PGSZ_SETTING "pgsz"

/* Forms of the algorithm, by the year in which Linux merged them. */
enum pgsz_form {
	PGSZ_CURRENT = 0,
	PGSZ_2019 = 2019, /* bounded by the length; blind to a break after the first entry */
	PGSZ_2020 = 2020, /* every entry's end is a break, even if the next is adjacent */
};

struct pgsz_query {
	const uint64_t *pages; /* the bus address of each host page that the region touches */
	uint64_t iova, length; /* not empty, and not wrapping */
	uint64_t max_segment;
	uint64_t bitmap;
	enum pgsz_form form;
};

/* What keeps the page from being larger. */
enum pgsz_limit {
	PGSZ_BITMAP,	 /* there is no larger size */
	PGSZ_REGION,	 /* a larger page would save no entry */
	PGSZ_MISALIGNED, /* in a run, IOVA and PA differ in `bit` */
	PGSZ_BREAK,	 /* a run starts at an IOVA that has `bit` set */
	PGSZ_SEGMENT,	 /* an older form takes the end of a scatterlist entry for a break */
	PGSZ_LENGTH,	 /* the 2019 form goes by the region's length */
};

struct pgsz {
	uint64_t page_size; /* 0: none fits */
	uint64_t sg_entries, mtt_entries;
	enum pgsz_limit limit;
	enum pgsz_form form;
	uint8_t bit;
	uint64_t run, iova, bus; /* the physically contiguous run at fault, counted from 0 */
};

/* A scatterlist entry. The first starts at the region's first byte. */
struct pgsz_segment {
	uint64_t iova, bus;
	uint64_t pages;
	uint64_t run;
	bool starts_run;
};

/* A choice that is made a little at a time. */
struct pgsz_scan {
	struct pgsz_query query;
	struct pgsz pgsz;
	uint64_t next_page;
	struct pgsz_segment latest; /* the entry that was taken last */
};

struct pgsz_reason {
	char text[160];
};

struct pgsz pgsz_choose(const struct pgsz_query *query);
struct pgsz_scan pgsz_scan_start(const struct pgsz_query *query);
/* Takes scatterlist entries until they cover `pages` more. True once scan->pgsz is complete. */
bool pgsz_scan_step(struct pgsz_scan *scan, uint64_t pages);
/* Why the page is no larger, or why none fits. */
struct pgsz_reason pgsz_explain(const struct pgsz *pgsz);
/* The table for that choice, but for its pages, and one of those. */
struct mtt pgsz_mtt(const struct pgsz_query *query, const struct pgsz *pgsz);
uint64_t pgsz_entry(const struct pgsz_query *query, const struct pgsz *pgsz, uint64_t index);
/* Turns the query's pages, which the caller has put in mtt->pages, into the table in place. */
void pgsz_fill(const struct pgsz_query *query, const struct pgsz *pgsz, struct mtt *mtt);
/*
 * Where a region's MTT has two levels, the root must fit one table, whose size grows through the
 * model's page sizes. The bytes in a table; 0 if none is large enough, or the MTT is one list.
 */
uint64_t pgsz_table_size(const struct model *model, uint64_t entries);
