#include "hw/mem/key_list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "hw/core/nic.h"
#include "hw/mem/mkey.h"
#include "util/parse.h"
#include "util/shortage.h"

static int refuse_long_part(uint64_t count, struct refusal *why)
{
	return refuse_as(why, NOTE_EMULATOR, "key-list-too-long", EINVAL,
			 "one request would set %" PRIu64
			 " entries of a key's list, and rnicemu takes %u; use larger pages",
			 count, KEY_LIST_PART_MAX);
}

struct key_list *key_list_new(enum mkey_mode mode, uint64_t count, struct refusal *why)
{
	size_t entry_size = mode == MKEY_KLM ? sizeof(struct key_extent) : sizeof(uint64_t);
	struct key_list *list;

	if (count > KEY_LIST_PART_MAX) {
		refuse_long_part(count, why);
		return NULL;
	}
	list = calloc(1, sizeof(*list) + count * entry_size);
	if (!list) {
		refuse_memory(why, "a key's list");
		return NULL;
	}
	*list = (struct key_list){ .mode = mode, .count = count, .repeat = 1 };
	if (mode == MKEY_KLM)
		list->extents = (struct key_extent *)(list + 1);
	else
		list->pages = (uint64_t *)(list + 1);
	return list;
}

int key_list_check_memory(const struct nic *nic, uint64_t wanted, uint64_t given_back,
			  struct refusal *why)
{
	uint64_t used = nic->mkeys->list_memory - given_back;

	if (wanted <= KEY_LIST_MEMORY_MAX - used)
		return 0;
	return refuse_as(
		why, NOTE_EMULATOR, "key-list-memory", ENOMEM,
		"the key's list needs %s, and %s of the %s that rnicemu has for one NIC's lists are in use; use larger pages, or destroy keys",
		format_size(wanted).text, format_size(used).text,
		format_size(KEY_LIST_MEMORY_MAX).text);
}

static void set_list_memory(struct nic *nic, struct mkey *mkey, uint64_t size)
{
	nic->mkeys->list_memory = nic->mkeys->list_memory - mkey->list_memory + size;
	mkey->list_memory = size;
}

static uint64_t loaded_count(const struct mkey *mkey)
{
	return mkey->mode == MKEY_KLM ? mkey->extent_count : mkey->mtt.count;
}

/* The bytes of one repeat that lie before that extent. */
static uint64_t bytes_before(const struct mkey *mkey, uint64_t index)
{
	return index < mkey->extent_count ? mkey->extents[index].start : mkey->period;
}

uint64_t key_list_span(const struct mkey *mkey, const struct key_list *list)
{
	uint64_t period = mkey->period, span;
	uint32_t repeat = mkey->repeat;

	if (list) {
		period = bytes_before(mkey, list->first);
		for (uint32_t i = 0; i < list->count; i++)
			period += list->extents[i].length;
		if (!list->last)
			period += mkey->period - bytes_before(mkey, list->first + list->count);
		if (!list->first)
			repeat = list->repeat;
	}
	return __builtin_mul_overflow(period, MAX(repeat, 1), &span) ? UINT64_MAX : span;
}

int key_list_reserve(struct nic *nic, struct mkey *mkey, const struct key_list *list,
		     struct refusal *why)
{
	bool has_extents = mkey->mode == MKEY_KLM;
	size_t entry_size = has_extents ? sizeof(*mkey->extents) : sizeof(*mkey->mtt.pages);
	uint64_t end = list->first + list->count;
	uint64_t size = end * entry_size;
	void *entries;

	if (end > loaded_count(mkey) + KEY_LIST_PART_MAX)
		return refuse_long_part(end - loaded_count(mkey), why);
	if (size <= mkey->list_memory)
		return 0;
	/* Doubling keeps a list that comes in many parts from being moved for each. */
	size = MAX(size, MIN(2 * mkey->list_memory, mkey->room * entry_size));
	if (key_list_check_memory(nic, size, mkey->list_memory, why))
		return -ENOMEM;
	entries = realloc(has_extents ? (void *)mkey->extents : (void *)mkey->mtt.pages, size);
	if (!entries)
		return refuse_memory(why, "a key's list");
	if (has_extents)
		mkey->extents = entries;
	else
		mkey->mtt.pages = entries;
	set_list_memory(nic, mkey, size);
	return 0;
}

static void load_pages(struct mtt *mtt, const struct key_list *list, uint64_t new_count)
{
	for (uint64_t i = mtt->count; i < list->first; i++)
		mtt->pages[i] = PAGE_ABSENT;
	if (list->count)
		memcpy(mtt->pages + list->first, list->pages, list->count * sizeof(*list->pages));
	mtt->count = new_count;
}

static void load_extents(struct mkey *mkey, const struct key_list *list, uint64_t new_count)
{
	uint64_t first_moved = MIN(list->first, mkey->extent_count);
	uint64_t start = bytes_before(mkey, first_moved);

	for (uint64_t i = first_moved; i < list->first; i++)
		mkey->extents[i].extent = (struct key_extent){ 0 };
	for (uint32_t i = 0; i < list->count; i++)
		mkey->extents[list->first + i].extent = list->extents[i];
	for (uint64_t i = first_moved; i < new_count; i++) {
		mkey->extents[i].start = start;
		start += mkey->extents[i].extent.length;
	}
	mkey->extent_count = new_count;
	mkey->period = start;
	if (!list->first)
		mkey->repeat = list->repeat;
}

void key_list_load(struct mkey *mkey, const struct key_list *list)
{
	uint64_t end = list->first + list->count;
	uint64_t new_count = list->last ? end : MAX(end, loaded_count(mkey));

	if (mkey->mode == MKEY_KLM)
		load_extents(mkey, list, new_count);
	else
		load_pages(&mkey->mtt, list, new_count);
}

void key_list_adopt(struct nic *nic, struct mkey *mkey, const struct mtt *mtt)
{
	mkey->mtt = *mtt;
	if (!mtt->count)
		mkey->mtt.length = 0;
	set_list_memory(nic, mkey, mtt->count * sizeof(*mtt->pages));
}

void *key_list_detach(struct nic *nic, struct mkey *mkey)
{
	void *list = mkey->mode == MKEY_KLM ? (void *)mkey->extents : (void *)mkey->mtt.pages;

	mkey->mtt = (struct mtt){ 0 };
	mkey->extents = NULL;
	mkey->extent_count = 0;
	mkey->period = 0;
	set_list_memory(nic, mkey, 0);
	return list;
}
