/* Page sizes and page lists. The vectors were worked out from the kernel's rules. */
#include "verbs/mem/pgsz.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/test.h"
#include "verbs/fastreg/page_list.h"

#define B (4 * KiB | 2 * MiB)
#define T (4 * KiB | 2 * MiB | GiB)
#define X 0xfffff000
#define H 0xffff000

struct run {
	uint64_t start, pages;
};

struct choice {
	uint64_t page_size, entries;
};

/* clang-format off */
static const struct vector {
	uint64_t iova, length;
	struct run runs[2];
	uint64_t bitmap, max_segment, sg_entries;
	struct choice current, of_2020, of_2019;
} vectors[] = {
	{ 0x6400fff, 2 * MiB - 4095, { { 0x2600000, 512 } }, B, 2 * GiB, 1,
	  { 2 * MiB, 1 }, { 2 * MiB, 1 }, { 2 * MiB, 1 } },
	{ 0x7f2b98200000, 2 * MiB, { { 0x130e200000, 512 } }, B, 2 * GiB, 1,
	  { 2 * MiB, 1 }, { 2 * MiB, 1 }, { 2 * MiB, 1 } },
	{ 0x40000000, 4 * KiB, { { 0x80000000, 1 } }, T, UINT32_MAX, 1,
	  { 4 * KiB, 1 }, { 4 * KiB, 1 }, { 4 * KiB, 1 } },
	{ 0x40000000, 4 * MiB, { { 0x80000000, 1024 } }, T, UINT32_MAX, 1,
	  { GiB, 1 }, { GiB, 1 }, { 2 * MiB, 2 } },
	{ 0x40000000, 4 * MiB, { { 0x80000000, 1024 } }, T, 64 * KiB, 64,
	  { GiB, 1 }, { 4 * KiB, 1024 }, { 4 * KiB, 1024 } },
	{ 0x40000000, 4 * MiB, { { 0x80000000, 1024 } }, T, 4 * KiB, 1024,
	  { GiB, 1 }, { 4 * KiB, 1024 }, { 4 * KiB, 1024 } },
	{ 0x100000000, 4 * GiB, { { 0x200000000, 1048576 } }, T, UINT32_MAX, 2,
	  { GiB, 4 }, { 4 * KiB, 1048576 }, { GiB, 4 } },
	{ 0x40001000, 2 * MiB, { { 0x80000000, 512 } }, X, 2 * GiB, 1,
	  { 4 * KiB, 512 }, { 4 * KiB, 512 }, { 4 * KiB, 512 } },
	{ 0x40000000, 4 * MiB, { { 0x80000000, 512 }, { 0x90000000, 512 } }, X, 2 * GiB, 2,
	  { 2 * MiB, 2 }, { 2 * MiB, 2 }, { 2 * MiB, 2 } },
	{ 0x40000000, 2 * MiB, { { 0x80000000, 16 }, { 0x90010000, 496 } }, X, 2 * GiB, 2,
	  { 64 * KiB, 32 }, { 64 * KiB, 32 }, { 2 * MiB, 1 } },
	{ 0x401ff000, 8 * KiB, { { 0x801ff000, 2 } }, X, 2 * GiB, 1,
	  { 4 * MiB, 1 }, { 4 * MiB, 1 }, { 8 * KiB, 2 } },
	{ 0x401ff000, 8 * KiB, { { 0x801ff000, 2 } }, B, 2 * GiB, 1,
	  { 2 * MiB, 2 }, { 2 * MiB, 2 }, { 4 * KiB, 2 } },
	{ 0x40000000, GiB, { { 0x80000000, 262144 } }, X, 2 * GiB, 1,
	  { GiB, 1 }, { GiB, 1 }, { GiB, 1 } },
	{ 0x40000000, GiB, { { 0x80000000, 262144 } }, H, 2 * GiB, 1,
	  { 128 * MiB, 8 }, { 128 * MiB, 8 }, { 128 * MiB, 8 } },
	{ 0x40000000, 8 * KiB, { { 0x10000, 1 }, { 0x30000, 1 } }, 2 * MiB, 2 * GiB, 2,
	  { 0, 0 }, { 0, 0 }, { 0, 0 } },
};
/* clang-format on */

static void check_choice(struct pgsz_query query, enum pgsz_form form, struct choice want)
{
	struct pgsz got;

	query.form = form;
	got = pgsz_choose(&query);
	ck_assert_msg(got.page_size == want.page_size && got.mtt_entries == want.entries,
		      "form %d: %s x %lu", form, format_size(got.page_size).text,
		      (unsigned long)got.mtt_entries);
}

START_TEST(each_form_chooses_the_page_size_of_the_vector)
{
	const struct vector *v = &vectors[_i];
	uint64_t count = v->runs[0].pages + v->runs[1].pages;
	uint64_t *pages = xreallocarray(NULL, count, sizeof(*pages)), *page = pages;
	struct pgsz_query query = { pages, v->iova, v->length, v->max_segment,
				    .bitmap = v->bitmap };

	for (size_t run = 0; run < ARRAY_SIZE(v->runs); run++)
		for (uint64_t i = 0; i < v->runs[run].pages; i++)
			*page++ = v->runs[run].start + i * HOST_PAGE;
	ck_assert_uint_eq(pgsz_choose(&query).sg_entries, v->sg_entries);
	check_choice(query, PGSZ_CURRENT, v->current);
	check_choice(query, PGSZ_2020, v->of_2020);
	check_choice(query, PGSZ_2019, v->of_2019);
	free(pages);
}
END_TEST

#define MAX_PAGES 300

/* By brute force: each page of that size in the IOVA range is one aligned physical page. */
static bool size_is_valid(const struct pgsz_query *query, uint64_t count, uint64_t size)
{
	uint64_t iova = align_down(query->iova, HOST_PAGE);

	for (uint64_t i = 0; i < count; i++, iova += HOST_PAGE)
		if (iova % size != query->pages[i] % size ||
		    (i && iova % size && query->pages[i] != query->pages[i - 1] + HOST_PAGE))
			return false;
	return true;
}

/* Runs agree with the IOVA in a random number of low bits, and mostly break on a boundary. */
static uint64_t random_region(uint64_t *state, struct pgsz_query *query, uint64_t *pages)
{
	uint64_t unit = HOST_PAGE << random_next(state) % 10, count, iova;

	query->iova = random_next(state) >> 2;
	if (random_next(state) % 2)
		query->iova = align_down(query->iova, unit);
	query->length =
		1 + random_next(state) % ((MAX_PAGES - 1) * HOST_PAGE >> random_next(state) % 8);
	query->max_segment = HOST_PAGE + random_next(state) % (4 * MiB);
	query->bitmap = random_next(state) % 2 ? X : random_next(state) & 0x3fff000;
	count = pages_spanned(query->iova, query->length, HOST_PAGE);
	iova = align_down(query->iova, HOST_PAGE);
	for (uint64_t i = 0; i < count; i++, iova += HOST_PAGE) {
		bool breaks = !i || random_next(state) % (iova % unit ? 500 : 2) == 0;

		pages[i] = breaks ? align_down(random_next(state) >> 12, unit) + iova % unit :
				    pages[i - 1] + HOST_PAGE;
		if (breaks && random_next(state) % 16 == 0)
			pages[i] += HOST_PAGE << random_next(state) % 8;
	}
	return count;
}

static void check_translation(const struct pgsz_query *query, const struct pgsz *pgsz,
			      uint64_t count, uint64_t stride)
{
	uint64_t table[MAX_PAGES], skip = query->iova % HOST_PAGE;
	struct mtt mtt = { .pages = table };

	memcpy(table, query->pages, count * sizeof(*table));
	pgsz_fill(query, pgsz, &mtt);
	if (mtt_index(&mtt, query->length - 1) != mtt.count - 1)
		ck_abort_msg("the last byte is not in the last entry");
	for (uint64_t at = 0; at < query->length; at += stride)
		if (mtt_translate(&mtt, at) !=
		    query->pages[(skip + at) / HOST_PAGE] + (skip + at) % HOST_PAGE)
			ck_abort_msg("byte %lu is misplaced", (unsigned long)at);
}

START_TEST(every_byte_reaches_its_page_and_no_larger_page_would_help)
{
	uint64_t state = 4, pages[MAX_PAGES];
	unsigned int large = 0, refused = 0;

	for (int round = 0; round < 20000; round++) {
		struct pgsz_query query = { .pages = pages };
		uint64_t count = random_region(&state, &query, pages);
		struct pgsz pgsz = pgsz_choose(&query);

		for (uint64_t size = HOST_PAGE; size <= 2 * GiB; size *= 2) {
			bool useful = !pgsz.page_size || pages_spanned(query.iova, query.length,
								       size) < pgsz.mtt_entries;

			if (size & query.bitmap && size > pgsz.page_size && useful &&
			    size_is_valid(&query, count, size))
				ck_abort_msg("round %d: %s would do", round,
					     format_size(size).text);
		}
		refused += !pgsz.page_size;
		large += pgsz.page_size > HOST_PAGE;
		if (!pgsz.page_size)
			continue;
		if (!(pgsz.page_size & query.bitmap))
			ck_abort_msg("round %d: the size is not in the bitmap", round);
		check_translation(&query, &pgsz, count, round % 100 ? 1021 : 1);
	}
	ck_assert_uint_gt(large, 5000);
	ck_assert_uint_gt(refused, 500);
}
END_TEST

static const struct {
	uint64_t page_sizes, entries, table_size;
} tables[] = {
	{ H, 16 * GiB / HOST_PAGE, 16 * KiB },	  { H, 16 * GiB / HOST_PAGE + 1, 32 * KiB },
	{ B, 16 * GiB / HOST_PAGE + 1, 2 * MiB }, { 4 * KiB, 16 * GiB / HOST_PAGE, 16 * KiB },
	{ 4 * KiB, 16 * GiB / HOST_PAGE + 1, 0 },
};

START_TEST(hns_tables_grow_until_the_root_fits_one)
{
	struct model model = *model_find("hns");

	model.mr_page_sizes = tables[_i].page_sizes;
	ck_assert_uint_eq(pgsz_table_size(&model, tables[_i].entries), tables[_i].table_size);
}
END_TEST

/* clang-format off */
static const struct list_vector {
	struct { uint64_t bus, length; } sg[4];
	uint32_t room;
	uint64_t mapped, offset, length, pages[4];
} lists[] = {
	{ { { 0x10800, 0x800 }, { 0x30000, 0x1000 }, { 0x50000, 0x200 } }, 8,
	  3, 0, 0x1a00, { 0x10000, 0x30000, 0x50000 } },
	{ { { 0x10000, 0x800 }, { 0x30000, 0x1000 } }, 8, 1, 0, 0x800, { 0x10000 } },
	{ { { 0x10000, 0x800 }, { 0x10800, 0x1000 } }, 8, 2, 0, 0x1800, { 0x10000, 0x11000 } },
	{ { { 0x10000, 0x4000 } }, 2, 0, 0x1000, 0x1000, { 0x10000, 0x11000 } },
	{ { { 0x10000, 0x1000 }, { 0x30800, 0x800 } }, 8, 1, 0, 0x1000, { 0x10000 } },
	{ { { 0x10000, 0x1000 }, { 0x30000, 0x1000 } }, 1, 1, 0, 0x1000, { 0x10000 } },
};
/* clang-format on */

START_TEST(page_list_stops_at_a_gap_or_when_full)
{
	const struct list_vector *v = &lists[_i];
	struct page_list list = { .room = v->room, .page_size = HOST_PAGE };
	uint64_t mapped = 0, offset = 0;

	for (; v->sg[mapped].length; mapped++) {
		uint64_t taken = page_list_add(&list, v->sg[mapped].bus, v->sg[mapped].length);

		if (taken < v->sg[mapped].length) {
			offset = taken;
			break;
		}
	}
	ck_assert_uint_eq(mapped, v->mapped);
	ck_assert_uint_eq(offset, v->offset);
	ck_assert_uint_eq(list.iova, v->sg[0].bus);
	ck_assert_uint_eq(list.length, v->length);
	ck_assert_uint_lt(list.count, ARRAY_SIZE(v->pages));
	ck_assert_uint_eq(v->pages[list.count], 0);
	ck_assert_mem_eq(list.pages, v->pages, list.count * sizeof(*list.pages));
	page_list_fini(&list);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("pgsz");

	ADD_ROWS(suite, each_form_chooses_the_page_size_of_the_vector, vectors);
	ADD_TEST(suite, every_byte_reaches_its_page_and_no_larger_page_would_help);
	ADD_ROWS(suite, hns_tables_grow_until_the_root_fits_one, tables);
	ADD_ROWS(suite, page_list_stops_at_a_gap_or_when_full, lists);
	return suite;
}
