/* A key's list of pages or extents: loading it in parts, and the memory that it takes. */
#pragma once

#include "hw/keys.h"

struct mkey;

/* The most entries that one work request may bring, or skip. */
#define KEY_LIST_PART_MAX (1U << 20)
/* The most bytes of entries that one reads from memory. No vendor's entry has more than 16. */
#define KEY_LIST_SOURCE_MAX (16 * KEY_LIST_PART_MAX)
/* For the lists of all of a NIC's keys. In pages of 4 KiB it describes 1 TiB. */
#define KEY_LIST_MEMORY_MAX (2 * GiB)
/* In place of a page that is not present. No host has memory there, so DMA to it faults. */
#define PAGE_ABSENT (UINT64_C(1) << 63)

/* Entries for a key, of the kind that `mode` has. One allocation, which free() releases. */
struct key_list {
	enum mkey_mode mode;
	uint64_t first; /* the index of the first in the key's list */
	uint32_t count;
	bool last;	 /* the key's list ends with them */
	uint32_t repeat; /* how often the extents are gone through, if they start the list */
	uint64_t *pages;
	struct key_extent *extents;
};

/* Zeroed, and gone through once. NULL, with a refusal, if that is too long or memory is short. */
struct key_list *key_list_new(enum mkey_mode mode, uint64_t count, struct refusal *why);

/* Whether the NIC may hold `wanted` bytes of list in place of `given_back`. */
int key_list_check_memory(const struct nic *nic, uint64_t wanted, uint64_t given_back,
			  struct refusal *why);
/* How many bytes the key's extents would lead to with `list` loaded, which may be NULL. */
uint64_t key_list_span(const struct mkey *mkey, const struct key_list *list);
/* Makes the memory for key_list_load(), and changes nothing that an access would see. */
int key_list_reserve(struct nic *nic, struct mkey *mkey, const struct key_list *list,
		     struct refusal *why);
void key_list_load(struct mkey *mkey, const struct key_list *list);
/* Gives a key that has no list the pages of `mtt`, once key_list_check_memory() has agreed. */
void key_list_adopt(struct nic *nic, struct mkey *mkey, const struct mtt *mtt);
/* Leaves the key with no list, and returns what is to be freed. */
void *key_list_detach(struct nic *nic, struct mkey *mkey);
