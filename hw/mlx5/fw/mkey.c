/* The commands for memory keys. */
#include <infiniband/mlx5dv.h>
#include <stdlib.h>

#include "hw/mem/page_checks.h"
#include "hw/mlx5/fw/commands.h"
#include "util/shortage.h"

/* Lists are measured in units of 16 bytes, which hold two pages or one KLM. */
#define OCTOWORD 16
#define PAGES_PER_OCTOWORD 2
#define NO_QPN 0xffffff

static const struct mkc_right {
	unsigned int access;
	struct field field;
} rights[] = {
	{ IBV_ACCESS_LOCAL_WRITE, IFC_FIELD(mkc, lw) },
	{ IBV_ACCESS_REMOTE_READ, IFC_FIELD(mkc, rr) },
	{ IBV_ACCESS_REMOTE_WRITE, IFC_FIELD(mkc, rw) },
	{ IBV_ACCESS_REMOTE_ATOMIC, IFC_FIELD(mkc, a) },
};

static struct mkey_config decode_context(const struct fw_command *command, const uint8_t *context)
{
	struct mkey_config config = {
		.owner = command->caller->owner,
		.tag = IFC_GET(mkc, context, mkey_7_0),
		.valid = !IFC_GET(mkc, context, free),
		.pd = IFC_GET(mkc, context, pd),
		.iova = IFC_GET64(mkc, context, start_addr),
		.length = IFC_GET64(mkc, context, len),
		.is_users = command->uid,
	};

	if (IFC_GET(mkc, context, length64)) {
		config.iova = 0;
		config.length = KEY_LENGTH_ALL;
	}
	if (IFC_GET(mkc, context, umr_en))
		config.flags |= MKEY_CHANGEABLE;
	if (IFC_GET(mkc, context, en_rinval))
		config.flags |= MKEY_INVALIDATABLE;
	for (const struct mkc_right *right = rights; right < rights + ARRAY_SIZE(rights); right++)
		if (field_get_be(context, right->field))
			config.access |= right->access;
	return config;
}

/* The input's list, which may fill only a part of the key's room, or none. */
struct translations {
	const uint8_t *list;
	uint32_t octowords, room;
};

static int find_translations(const struct fw_command *command, const uint8_t *context,
			     struct translations *found)
{
	*found = (struct translations){
		.list = IFC_AT(create_mkey_in, command->in, klm_pas_mtt),
		.octowords = IFC_GET(create_mkey_in, command->in, translations_octword_actual_size),
		.room = IFC_GET(mkc, context, translations_octword_size),
	};
	if (found->octowords > found->room)
		return refuse(command->why, "list-past-room", EINVAL,
			      "its list has %u octowords, and the key has room for %u",
			      found->octowords, found->room);
	return fw_check_list(command, found->list, found->octowords, OCTOWORD);
}

static int create_paged(const struct fw_command *command, const uint8_t *context,
			const struct translations *given, struct mkey_config *config, uint32_t *key)
{
	uint8_t shift = IFC_GET(mkc, context, log_page_size);
	uint64_t count = (uint64_t)given->octowords * PAGES_PER_OCTOWORD;
	int err = 0;

	config->title = "region";
	config->mode = MKEY_MTT;
	config->room = MIN((uint64_t)given->room * PAGES_PER_OCTOWORD, UINT32_MAX);
	config->mtt.shift = shift;
	if (count && shift < ADAPTER_PAGE_SHIFT)
		return refuse(command->why, "page-size", EINVAL,
			      "its pages have 2^%u bytes; the least is 2^%u", shift,
			      ADAPTER_PAGE_SHIFT);
	if (count) {
		config->mtt.count = count;
		config->mtt.first = config->iova & (mtt_page_size(&config->mtt) - 1);
		config->mtt.length = config->length;
		err = fw_copy_page_list(command, given->list, &config->mtt);
	}
	if (!err)
		err = nic_create_mkey(command->nic, config, key, command->why);
	if (err)
		free(config->mtt.pages);
	else if (count)
		check_key_pages(command->nic, mkey_entry(command->nic, *key, NULL), count,
				LIST_END_EXACT);
	return err;
}

static int set_up_umem_key(const struct fw_command *command, struct fw_object *record,
			   struct mkey_config *config, uint32_t *key)
{
	const struct fw_umem_reference umem =
		FW_UMEM_REFERENCE(create_mkey_in, command->in, mkey_umem,
				  IFC_GET64(create_mkey_in, command->in, mkey_umem_offset));
	int err;

	/* A UMR could give it a right to write that the umem lacks. */
	if (fw_resolve_umem(command, &umem, config->length,
			    config->access & ACCESS_WRITES || config->flags & MKEY_CHANGEABLE,
			    record, &config->mtt))
		return fw_refused(command);
	config->title = "region";
	config->mode = MKEY_MTT;
	err = nic_create_mkey(command->nic, config, key, command->why);
	if (err) {
		free(config->mtt.pages);
		return err;
	}
	record->number = *key >> KEY_TAG_BITS;
	err = fw_object_index(command, record);
	if (err)
		nic_destroy_mkey(command->nic, *key, NULL, NULL);
	return err;
}

/* Only such a key has a record, which holds its umem. */
static int create_on_umem(const struct fw_command *command, struct mkey_config *config,
			  uint32_t *key)
{
	struct fw_object *record = fw_object_new(command, FW_MKEY, sizeof(*record));
	int err = record ? set_up_umem_key(command, record, config, key) : fw_refused(command);

	if (err)
		fw_object_free(command->fw, record);
	return err;
}

/* `entry_size` is 0 for KLMs. Unlike a page list, a KSM list starts at the key's first byte. */
static int create_indirect(const struct fw_command *command, const struct translations *given,
			   uint32_t entry_size, struct mkey_config *config, uint32_t *key)
{
	struct key_extent *extents = calloc(MAX(given->octowords, 1), sizeof(*extents));
	int err;

	if (!extents)
		return refuse_memory(command->why, "a list of KLMs");
	for (size_t i = 0; i < given->octowords; i++) {
		struct mlx5_wqe_umr_klm_seg klm;

		memcpy(&klm, given->list + i * OCTOWORD, sizeof(klm));
		extents[i] = (struct key_extent){
			.addr = be64toh(klm.address),
			.key = be32toh(klm.mkey),
			.length = entry_size ?: be32toh(klm.byte_count),
		};
	}
	config->title = "indirect key";
	config->mode = MKEY_KLM;
	config->room = given->room;
	config->extents = extents;
	config->extent_count = given->octowords;
	err = nic_create_mkey(command->nic, config, key, command->why);
	free(extents);
	return err;
}

static int create(const struct fw_command *command, const uint8_t *context, uint32_t *key)
{
	uint32_t mode = IFC_GET(mkc, context, access_mode_4_2) << 2 |
			IFC_GET(mkc, context, access_mode_1_0);
	struct mkey_config config = decode_context(command, context);
	struct translations given;
	int err = find_translations(command, context, &given);
	bool has_umem = IFC_GET(create_mkey_in, command->in, mkey_umem_valid);

	if (err || FW_REACH(command, FW_PD, mkc, context, pd))
		return fw_refused(command);
	switch (mode) {
	case MODE_PHYSICAL:
		config.title = "physical key";
		config.mode = MKEY_PHYSICAL;
		return fw_check_kernels(command, "that access_mode") ?:
			       nic_create_mkey(command->nic, &config, key, command->why);
	case MODE_MTT:
		if (has_umem)
			return create_on_umem(command, &config, key);
		return create_paged(command, context, &given, &config, key);
	case MODE_KLM:
		return create_indirect(command, &given, 0, &config, key);
	case MODE_KSM:
		if (config.flags & MKEY_CHANGEABLE)
			return fw_not_modelled(command, "umr_en with a KSM list");
		return create_indirect(command, &given, 1U << IFC_GET(mkc, context, log_page_size),
				       &config, key);
	case MODE_MEMIC:
		config.title = "device memory";
		config.mode = MKEY_DEVICE;
		config.device_address = config.iova - FW_DEVICE_MEMORY_START;
		config.iova = 0;
		return fw_check_kernels(command, "that access_mode") ?:
			       nic_create_mkey(command->nic, &config, key, command->why);
	default:
		return fw_not_modelled(command, "a key of access mode %u", mode);
	}
}

int fw_create_mkey(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(create_mkey_in, command->in, memory_key_mkey_entry);
	uint32_t key = 0;
	int err;

	if (IFC_GET(mkc, context, bsf_en))
		return fw_not_modelled(command, "bsf_en, for signatures or crypto,");
	err = create(command, context, &key);
	if (!err)
		IFC_SET(create_mkey_out, command->out, mkey_index, key >> KEY_TAG_BITS);
	return err;
}

static enum access_mode encode_mode(enum mkey_mode mode)
{
	if (mode == MKEY_PHYSICAL)
		return MODE_PHYSICAL;
	if (mode == MKEY_DEVICE)
		return MODE_MEMIC;
	return mode == MKEY_KLM ? MODE_KLM : MODE_MTT;
}

int fw_query_mkey(const struct fw_command *command)
{
	uint32_t key = IFC_GET(query_mkey_in, command->in, mkey_index) << KEY_TAG_BITS;
	uint8_t *context = IFC_AT(query_mkey_out, command->out, memory_key_mkey_entry);
	struct mkey_status status;

	if (fw_reach(command, FW_MKEY, key >> KEY_TAG_BITS, NULL) ||
	    nic_query_mkey(command->nic, key, &status, command->why))
		return fw_refused(command);
	IFC_SET(mkc, context, free, !status.valid);
	IFC_SET(mkc, context, access_mode_1_0, encode_mode(status.mode));
	IFC_SET(mkc, context, access_mode_4_2, encode_mode(status.mode) >> 2);
	IFC_SET(mkc, context, umr_en, !!(status.flags & MKEY_CHANGEABLE));
	IFC_SET(mkc, context, en_rinval, !!(status.flags & MKEY_INVALIDATABLE));
	IFC_SET(mkc, context, lr, 1);
	for (const struct mkc_right *right = rights; right < rights + ARRAY_SIZE(rights); right++)
		field_set_be(context, right->field, !!(status.access & right->access));
	IFC_SET(mkc, context, qpn, status.qpn == NO_OBJECT ? NO_QPN : status.qpn);
	IFC_SET(mkc, context, mkey_7_0, status.key & KEY_TAG_MASK);
	IFC_SET(mkc, context, pd, status.pd);
	IFC_SET64(mkc, context, start_addr, status.iova);
	if (status.length == KEY_LENGTH_ALL)
		IFC_SET(mkc, context, length64, 1);
	else
		IFC_SET64(mkc, context, len, status.length);
	IFC_SET(mkc, context, translations_octword_size,
		status.mode == MKEY_MTT ? status.room / PAGES_PER_OCTOWORD : status.room);
	IFC_SET(mkc, context, log_page_size, status.page_shift);
	return 0;
}

int fw_destroy_mkey(const struct fw_command *command)
{
	uint32_t index = IFC_GET(destroy_mkey_in, command->in, mkey_index);

	if (fw_reach(command, FW_MKEY, index, NULL) ||
	    nic_destroy_mkey(command->nic, index << KEY_TAG_BITS, NULL, command->why))
		return fw_refused(command);
	fw_object_free(command->fw, fw_object_get(command->fw, FW_MKEY, index));
	return 0;
}

int fw_query_special_keys(const struct fw_command *command)
{
	IFC_SET(query_special_contexts_out, command->out, resd_lkey, RESERVED_LKEY);
	return 0;
}
