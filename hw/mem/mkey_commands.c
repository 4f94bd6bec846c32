/* Creating, changing, inspecting and destroying keys by command. */
#include <inttypes.h>
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/mem/dm.h"
#include "hw/mem/dma.h"
#include "hw/mem/key_list.h"
#include "hw/mem/mkey.h"

/* The entries that a key takes from the NIC's pool. A window keeps its one extent in itself. */
static uint64_t entries_held(unsigned int flags, uint32_t room, const struct mtt *mtt)
{
	if (flags & MKEY_WINDOW)
		return 0;
	return room ? room : mtt->count;
}

static uint64_t entries_of(const struct mkey *mkey)
{
	return entries_held(mkey->flags, mkey->room, &mkey->mtt);
}

static int check_pool(const struct nic *nic, uint64_t wanted, uint64_t given_back,
		      struct refusal *why)
{
	uint64_t pool = nic->model->mtt_entries;
	uint64_t used = nic->mkeys->mtt_entries - given_back;

	if (!pool || wanted <= pool - used)
		return 0;
	return refuse(why, "mtt-entries", ENOMEM,
		      "it needs %" PRIu64 " MTT entries, and %" PRIu64 " of %" PRIu64
		      " are free (mtt_entries); larger pages need fewer",
		      wanted, pool - used, pool);
}

static int check_pages(const struct mkey_config *config, struct refusal *why)
{
	const struct mtt *mtt = &config->mtt;

	/* A key that waits for its pages keeps only their size. */
	if (!mtt->count && !config->valid)
		return mtt_check_shift(mtt->shift, why);
	if (config->valid && config->length > mtt->length)
		return refuse(why, "page-list-too-short", EINVAL,
			      "the key has %" PRIu64 " bytes, and its pages hold %" PRIu64,
			      config->length, mtt->length);
	return mtt_check(mtt, why);
}

static int check_extents(const struct mkey_config *config, struct refusal *why)
{
	uint32_t most = MAX(config->room, config->extent_count);
	uint64_t span = 0;

	if (most > KEY_EXTENTS_MAX)
		return refuse_as(why, NOTE_EMULATOR, "key-list-too-long", EINVAL,
				 "an indirect key of %u entries; rnicemu allows %u", most,
				 KEY_EXTENTS_MAX);
	for (uint32_t i = 0; i < config->extent_count; i++)
		span += config->extents[i].length;
	return config->valid ? mkey_check_span(config->length, span, why) : 0;
}

static int check_translation(const struct nic *nic, const struct mkey_config *config,
			     struct refusal *why)
{
	const struct model *model = nic->model;
	bool stray_pages = config->mode != MKEY_MTT && (config->mtt.count || config->mtt.pages);
	bool stray_extents = config->mode != MKEY_KLM && config->extent_count;

	if (stray_pages || stray_extents)
		return refuse(why, "wrong-kind-of-key", EINVAL, "a key of mode %u takes no %s",
			      config->mode, stray_pages ? "pages" : "extents");
	if (config->mode != MKEY_PHYSICAL && model_check_mr_size(model, config->length, why))
		return -EINVAL;
	switch (config->mode) {
	case MKEY_MTT:
		return check_pages(config, why);
	case MKEY_KLM:
		return check_extents(config, why);
	case MKEY_ON_DEMAND:
		return model_require(model, FEATURE_ODP, "on-demand paging", why);
	case MKEY_PHYSICAL:
		return 0;
	case MKEY_DEVICE:
		if (config->flags & MKEY_CHANGEABLE)
			return refuse(why, "wrong-kind-of-key", EINVAL,
				      "no work request can change a key of device memory");
		return dm_find(nic, config->device_address, config->length, why) ? 0 : -EINVAL;
	}
	return refuse(why, "no-such-key-mode", EINVAL, "there is no key mode %u", config->mode);
}

static int check_list_memory(const struct nic *nic, const struct mtt *mtt, uint64_t given_back,
			     struct refusal *why)
{
	uint64_t size;

	if (__builtin_mul_overflow(mtt->count, sizeof(*mtt->pages), &size))
		size = UINT64_MAX;
	return key_list_check_memory(nic, size, given_back, why);
}

static int check_room_for_key(const struct nic *nic, const struct mkey_config *config,
			      struct refusal *why)
{
	const struct model *model = nic->model;
	const struct mkeys *mkeys = nic->mkeys;
	bool window = config->flags & MKEY_WINDOW;
	uint32_t used = window ? mkeys->windows : mkeys->table.count - mkeys->windows;
	/* A driver may have windows and advertise none. It then has as many as it has regions. */
	bool advertises_windows = model->max_mw || model->device_cap_flags & IBV_DEVICE_MEM_WINDOW;
	bool by_max_mw = window && advertises_windows;
	int err = check_pool(nic, entries_held(config->flags, config->room, &config->mtt), 0, why);

	if (!err)
		err = check_list_memory(nic, &config->mtt, 0, why);
	if (!err && window)
		err = model_require(model, FEATURE_WINDOWS, "memory windows", why);
	if (!err && used >= (by_max_mw ? model->max_mw : model->max_mr))
		err = refuse(why, "limit-reached", ENOMEM,
			     "%u %s exist, and %s allows no more (%s)", used,
			     window ? "windows" : "regions", model->title,
			     by_max_mw ? "max_mw" : "max_mr");
	return err;
}

static void set_translation(struct nic *nic, struct mkey *mkey, const struct mkey_config *config)
{
	mkey->title = config->title;
	mkey->mode = config->mode;
	mkey->iova = config->iova;
	mkey->length = config->length;
	if (config->mode == MKEY_MTT)
		key_list_adopt(nic, mkey, &config->mtt);
	if (config->mode == MKEY_DEVICE) {
		mkey->dm = dm_find(nic, config->device_address, config->length, NULL);
		mkey->dm->users++;
		mkey->mtt.first = config->device_address - mkey->dm->address;
	}
}

static int copy_extents(struct nic *nic, struct mkey *mkey, const struct mkey_config *config,
			struct refusal *why)
{
	struct key_list list = { .mode = MKEY_KLM,
				 .count = config->extent_count,
				 .repeat = 1,
				 .extents = (struct key_extent *)config->extents };
	int err = key_list_reserve(nic, mkey, &list, why);

	if (err)
		return err;
	key_list_load(mkey, &list);
	mkey->privileged = !config->is_users;
	return 0;
}

int nic_create_mkey(struct nic *nic, const struct mkey_config *config, uint32_t *key,
		    struct refusal *why)
{
	struct mkey *mkey;
	int err = object_find(&nic->pds, "PD", config->pd, why) ? 0 : -EINVAL;

	if (!err && config->flags & MKEY_WINDOW && config->mode != MKEY_KLM)
		err = refuse(why, "window-mode", EINVAL, "a window must lead to another key");
	if (!err)
		err = check_translation(nic, config, why);
	if (!err)
		err = check_room_for_key(nic, config, why);
	if (err)
		return err;
	mkey = object_alloc(nic, sizeof(*mkey), why);
	if (!mkey)
		return -why->code;
	*mkey = (struct mkey){
		.owner = config->owner,
		.cookie = config->cookie,
		.mode = config->mode,
		.flags = config->flags,
		.valid = config->valid,
		.pd = config->pd,
		.qpn = NO_OBJECT,
		.access = config->access,
		.room = config->room,
	};
	if (config->extent_count)
		err = copy_extents(nic, mkey, config, why);
	if (!err)
		err = mkey_add(nic, mkey, config->tag, why);
	if (err) {
		free(key_list_detach(nic, mkey));
		free(mkey);
		return err;
	}
	set_translation(nic, mkey, config);
	nic->mkeys->mtt_entries += entries_of(mkey);
	domain_count_user(&nic->pds, mkey->pd, 1);
	*key = mkey->key;
	return 0;
}

static void give_up_list(void *list, void **old_list)
{
	if (old_list)
		*old_list = list;
	else
		free(list);
}

static int check_new_translation(const struct nic *nic, const struct mkey *mkey,
				 struct mkey_config config, bool valid, struct refusal *why)
{
	int err;

	if (mkey->mode == MKEY_KLM || config.mode == MKEY_KLM)
		return refuse(why, "wrong-kind-of-key", EINVAL,
			      "only a work request changes the extents of an indirect key");
	if (mkey->mode == MKEY_DEVICE || config.mode == MKEY_DEVICE)
		return refuse(why, "wrong-kind-of-key", EINVAL,
			      "a key of device memory keeps its range");
	if (mkey->room && config.mtt.count > mkey->room)
		return refuse(why, "key-room", EINVAL,
			      "%s %#x has room for %u entries, not %" PRIu64, mkey->title,
			      mkey->key, mkey->room, config.mtt.count);
	config.valid = valid;
	err = check_translation(nic, &config, why);
	if (!err)
		err = check_pool(nic, entries_held(mkey->flags, mkey->room, &config.mtt),
				 entries_of(mkey), why);
	return err ? err : check_list_memory(nic, &config.mtt, mkey->list_memory, why);
}

static int check_changes(const struct nic *nic, const struct mkey *mkey,
			 const struct mkey_config *config, unsigned int changes,
			 struct refusal *why)
{
	bool valid = changes & MKEY_CHANGE_VALID ? config->valid : mkey->valid;

	if (changes & MKEY_CHANGE_PD && !object_find(&nic->pds, "PD", config->pd, why))
		return -EINVAL;
	if (changes & MKEY_CHANGE_TRANSLATION)
		return check_new_translation(nic, mkey, *config, valid, why);
	if (valid && !mkey->valid && mkey->mode == MKEY_KLM)
		return mkey_check_span(mkey->length, key_list_span(mkey, NULL), why);
	return 0;
}

int nic_modify_mkey(struct nic *nic, uint32_t key, const struct mkey_config *config,
		    unsigned int changes, void **old_list, struct refusal *why)
{
	struct mkey *mkey = mkey_entry(nic, key, why);
	int err = mkey ? check_changes(nic, mkey, config, changes, why) : -EINVAL;

	give_up_list(NULL, old_list);
	if (err)
		return err;
	if (changes & MKEY_CHANGE_TRANSLATION) {
		nic->mkeys->mtt_entries -= entries_of(mkey);
		give_up_list(key_list_detach(nic, mkey), old_list);
		set_translation(nic, mkey, config);
		nic->mkeys->mtt_entries += entries_of(mkey);
	}
	if (changes & MKEY_CHANGE_PD) {
		domain_count_user(&nic->pds, mkey->pd, -1);
		mkey->pd = config->pd;
		domain_count_user(&nic->pds, mkey->pd, 1);
	}
	if (changes & MKEY_CHANGE_TAG)
		mkey->key = (mkey->key & ~KEY_TAG_MASK) | config->tag;
	if (changes & MKEY_CHANGE_ACCESS)
		mkey->access = config->access;
	if (changes & MKEY_CHANGE_VALID && config->valid)
		mkey->valid = true;
	else if (changes & MKEY_CHANGE_VALID)
		mkey_invalidate(nic, mkey);
	return 0;
}

/* Those that the key's length reaches, which leaves out padding and what an earlier list left. */
static uint64_t entries_in_use(const struct mkey *mkey)
{
	uint32_t count = mkey->extent_count;

	if (mkey->mode != MKEY_KLM)
		return mkey->mtt.length ? mtt_index(&mkey->mtt, mkey->mtt.length - 1) + 1 : 0;
	if (mkey_is_window(mkey) || !mkey->period || !mkey->length)
		return count;
	return mkey_extent_at(mkey, MIN(mkey->length, mkey->period) - 1) - mkey->extents + 1;
}

static struct mkey_status status_of(const struct mkey *mkey)
{
	return (struct mkey_status){
		.owner = mkey->owner,
		.cookie = mkey->cookie,
		.title = mkey->title,
		.mode = mkey->mode,
		.flags = mkey->flags,
		.key = mkey->key,
		.valid = mkey->valid,
		.pd = mkey->pd,
		.qpn = mkey->qpn,
		.room = mkey->room,
		.access = mkey->access,
		.iova = mkey->iova,
		.length = mkey->length,
		.entries = entries_in_use(mkey),
		.page_shift = mkey->mtt.shift,
	};
}

int nic_query_mkey(struct nic *nic, uint32_t key, struct mkey_status *status, struct refusal *why)
{
	const struct mkey *mkey = mkey_entry(nic, key, why);

	if (!mkey)
		return -EINVAL;
	*status = status_of(mkey);
	return 0;
}

int nic_destroy_mkey(struct nic *nic, uint32_t key, void **old_list, struct refusal *why)
{
	struct mkey *mkey = mkey_entry(nic, key, why);

	give_up_list(NULL, old_list);
	if (!mkey)
		return -EINVAL;
	nic->mkeys->mtt_entries -= entries_of(mkey);
	domain_count_user(&nic->pds, mkey->pd, -1);
	if (mkey->dm)
		mkey->dm->users--;
	mkey_remove(nic, mkey);
	give_up_list(key_list_detach(nic, mkey), old_list);
	free(mkey);
	return 0;
}

int nic_translate(struct nic *nic, uint32_t key, uint64_t address, struct translation *translation,
		  struct refusal *why)
{
	struct key_access at = { .key = key, .addr = address, .length = 1 };

	for (translation->count = 0; translation->count < KEY_DEPTH_MAX;) {
		struct translation_step *step = &translation->steps[translation->count++];
		const struct mkey *mkey = mkey_find(nic, at.key, why);
		uint64_t offset;

		if (!mkey || mkey_check_range(mkey, &at, why))
			return -EINVAL;
		offset = at.addr - mkey->iova;
		*step = (struct translation_step){ .key = status_of(mkey), .address = at.addr };
		if (mkey->mode == MKEY_ON_DEMAND)
			return mkey_page_fault(nic, mkey, &at, false, &translation->bus, why);
		if (mkey->mode == MKEY_PHYSICAL) {
			translation->bus = at.addr;
			return 0;
		}
		if (mkey->mode == MKEY_DEVICE)
			return refuse(why, "device-memory", EINVAL,
				      "key %#x leads to the card's own memory, at %#" PRIx64
				      ", and to no bus address",
				      mkey->key, mkey->dm->address + mkey->mtt.first + offset);
		if (mkey->mode == MKEY_MTT) {
			if (offset >= mkey->mtt.length)
				return refuse(why, "page-list-too-short", EINVAL,
					      "%s %#x has no page yet for %#" PRIx64, mkey->title,
					      mkey->key, at.addr);
			step->index = mtt_index(&mkey->mtt, offset);
			step->page = mkey->mtt.pages[step->index];
			translation->bus = mtt_translate(&mkey->mtt, offset);
			return 0;
		}
		mkey_follow(mkey, offset, &at);
		translation->bus = at.addr;
		if (mkey->privileged && at.key == RESERVED_LKEY)
			return 0;
	}
	return refuse(why, "key-too-deep", ELOOP, "the keys lie more than %d deep", KEY_DEPTH_MAX);
}

int nic_check_range(struct nic *nic, uint32_t pd, uint32_t key, uint64_t address, uint64_t length,
		    struct refusal *why)
{
	struct key_access access = { .pd = pd, .key = key, .addr = address, .length = length };

	return mkey_check(nic, &access, why);
}
