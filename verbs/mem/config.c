#include "verbs/mem/config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "verbs/mem/phys.h"

const struct driver_limits driver_limits[] = {
	{ "bnxt_re", 512, .max_sge_rd = 6 },
	{ "cxgb3", 10, .max_sge_rd = 1 },
	{ "cxgb4", 128, .max_sge_rd = 1 },
	{ "cxgb4-nodsgl", 32, .max_sge_rd = 1 },
	{ "hfi1", UINT32_MAX, .max_sge_rd = 96, .max_map_per_fmr = 32767 },
	{ "hns", 512, .max_sge_rd = 64 },
	{ "i40iw", 512, .max_sge_rd = 1, .max_map_per_fmr = 1 },
	{ "irdma", 262144, .max_sge_rd = 13 },
	{ "mlx4", 511, .max_sge_rd = 30 },
	{ "mlx5", 65536, .max_sge_rd = 30, .gaps = true, .assumed = true },
	{ "mthca", 512, .max_sge_rd = 30, .max_map_per_fmr = 255, .assumed = true },
	{ "mthca-tavor", INT32_MAX, .max_sge_rd = 30, .max_map_per_fmr = 32767, .assumed = true },
	{ "ocrdma", 256, .max_sge_rd = 4, .assumed = true },
	{ "qedr", 131072 / 8, .max_sge_rd = 4, .assumed = true },
	{ "qib", UINT32_MAX, .max_sge_rd = 96, .assumed = true },
	{ "rxe", 512, .max_sge_rd = 32 },
	{ "siw", 256, .max_sge_rd = 1 },
	{ "usnic", 0, .max_sge_rd = 0 },
	{ 0 },
};

struct setting {
	struct memory_config *memory;
	struct model *model;
	const char *value;
};

static bool set_pages(const struct setting *s)
{
	static const char *const names[] = {
		[PAGES_SCATTERED] = "scattered",
		[PAGES_CONTIGUOUS] = "contiguous",
		[PAGES_RANDOM] = "random",
	};
	uint64_t size;

	for (size_t layout = 0; layout < ARRAY_SIZE(names); layout++) {
		if (names[layout] && !strcmp(s->value, names[layout])) {
			s->memory->pages = layout;
			return true;
		}
	}
	if (!parse_size(s->value, &size) || !is_pow2(size) || size < HOST_PAGE || size > GiB)
		return false;
	s->memory->pages = size == HOST_PAGE ? PAGES_SCATTERED : PAGES_BLOCKS;
	s->memory->block_size = size;
	return true;
}

static bool set_max_segment(const struct setting *s)
{
	return parse_size(s->value, &s->memory->max_segment) &&
	       s->memory->max_segment >= HOST_PAGE && s->memory->max_segment <= UINT32_MAX;
}

static bool set_page_sizes(const struct setting *s)
{
	uint64_t bitmap = 0, size;

	if (!strncasecmp(s->value, "0x", 2) && parse_number(s->value, &bitmap)) {
		s->model->mr_page_sizes = bitmap;
		return bitmap && bitmap % HOST_PAGE == 0;
	}
	for (const char *at = s->value;; at++) {
		int length = (int)strcspn(at, ":");
		char word[32];

		if (snprintf(word, sizeof(word), "%.*s", length, at) >= (int)sizeof(word) ||
		    !parse_size(word, &size) || !is_pow2(size) || size < HOST_PAGE)
			return false;
		bitmap |= size;
		at += length;
		if (!*at)
			break;
	}
	s->model->mr_page_sizes = bitmap;
	return true;
}

static bool set_memlock(const struct setting *s)
{
	s->memory->memlock = strcmp(s->value, "rlimit") ? MEMLOCK_SIZE : MEMLOCK_RLIMIT;
	return s->memory->memlock == MEMLOCK_RLIMIT ||
	       parse_size(s->value, &s->memory->memlock_size);
}

static bool set_mtt_entries(const struct setting *s)
{
	return parse_size(s->value, &s->model->mtt_entries) && s->model->mtt_entries;
}

static bool set_page_list(const struct setting *s)
{
	const struct driver_limits *driver = driver_limits;
	uint64_t pages;

	while (driver->name && strcmp(driver->name, s->value) != 0)
		driver++;
	if (driver->name) {
		pages = driver->page_list;
		s->memory->max_map_per_fmr = driver->max_map_per_fmr;
	} else if (!parse_number(s->value, &pages) || pages > UINT32_MAX) {
		return false;
	}
	s->model->page_list = pages;
	if (!driver->gaps)
		s->model->features &= ~FEATURE_SG_GAPS;
	if (pages)
		s->model->features |= FEATURE_FAST_REG;
	else
		s->model->features &= ~FEATURE_FAST_REG;
	return true;
}

static void append_driver_names(struct refusal *why)
{
	for (const struct driver_limits *driver = driver_limits; driver->name; driver++) {
		size_t used = strlen(why->text);

		snprintf(why->text + used, sizeof(why->text) - used, " %s", driver->name);
	}
}

int memory_config_set(struct memory_config *memory, struct model *model, const char *key,
		      const char *value, struct refusal *why)
{
	static const struct {
		const char *key;
		bool (*set)(const struct setting *setting);
		const char *expected;
	} keys[] = {
		{ "pages", set_pages,
		  "scattered, contiguous, random, or a power of two from 4K to 1G, such as 2M" },
		{ "max_segment", set_max_segment, "a size from 4K to 0xffffffff" },
		{ "page_sizes", set_page_sizes,
		  "powers of two from 4K up, as in 4K:2M:1G, or their bitmap, as in 0xfffff000" },
		{ "memlock", set_memlock, "rlimit, or a size such as 64M" },
		{ "mtt_entries", set_mtt_entries, "a number above 0" },
		{ "page_list", set_page_list, "a 32-bit number of pages, or one of" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (strcmp(key, keys[i].key) != 0)
			continue;
		if (keys[i].set(&(struct setting){ memory, model, value }))
			return 0;
		refuse(why, "bad-memory-key", EINVAL, "%s=%.80s: expected %s", key, value,
		       keys[i].expected);
		if (keys[i].set == set_page_list)
			append_driver_names(why);
		return -EINVAL;
	}
	return -ENOENT;
}
