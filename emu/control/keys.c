#include "emu/control/keys.h"

#include <inttypes.h>

#include "verbs/mem/region.h"

static void set_hex(json_t *row, const char *key, uint64_t value)
{
	json_object_set_new(row, key, json_sprintf("0x%" PRIx64, value));
}

/* An implicit region's length is past the range of Jansson's integers. */
static void set_count(json_t *row, const char *key, uint64_t value)
{
	json_object_set_new(row, key,
			    value > INT64_MAX ? json_real((double)value) : json_integer(value));
}

void describe_pgsz(json_t *row, const struct pgsz *pgsz, const struct model *model)
{
	set_count(row, "sg_entries", pgsz->sg_entries);
	set_count(row, "page_size", pgsz->page_size);
	set_count(row, "mtt_entries", pgsz->mtt_entries);
	if (model->mtt_table_size)
		set_count(row, "table_size", pgsz_table_size(model, pgsz->mtt_entries));
	json_object_set_new(row, "why", json_string(pgsz_explain(pgsz).text));
	if (pgsz->limit == PGSZ_BITMAP || pgsz->limit == PGSZ_REGION)
		return;
	set_count(row, "bit", pgsz->bit);
	if (pgsz->limit != PGSZ_LENGTH)
		set_count(row, "run", pgsz->run);
}

static void describe_key(json_t *row, struct mkey *key, const struct model *model)
{
	const struct region *region = region_of(key);

	set_hex(row, "key", key->key);
	json_object_set_new(row, "kind", json_string(mkey_kind_name(key->kind)));
	json_object_set_new(row, "valid", json_boolean(key->valid));
	set_count(row, "pd", key->pd);
	json_object_set_new(row, "access", json_string(format_rights(key->access).text));
	set_hex(row, "iova", key->iova);
	set_count(row, "length", key->length);
	if (key->kind == MKEY_REGION) {
		set_hex(row, "address", region->umem.address);
		describe_pgsz(row, &region->pgsz, model);
		return;
	}
	set_count(row, "sg_entries", key->extent_count ?: region->pgsz.sg_entries);
	set_count(row, "page_size",
		  key->kind == MKEY_ON_DEMAND ? HOST_PAGE :
		  key->mtt.count	      ? mtt_page_size(&key->mtt) :
						0);
	set_count(row, "mtt_entries", key->mtt.count);
}

/* Only this thread adds and removes keys, so traffic can go on between the rows. */
json_t *control_mrs(struct daemon *daemon, json_t *request, struct refusal *why)
{
	json_t *rows = json_array();

	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		struct nic *nic = &daemon->kernel.devices[i]->nic;
		struct mkey *key;

		ID_TABLE_FOREACH(key, &nic->mkeys->table) {
			json_t *row = control_add_owner(json_object(), daemon, nic,
							region_of(key)->base.owner);

			nic_lock(nic);
			describe_key(row, key, nic->model);
			nic_unlock(nic);
			json_array_append_new(rows, row);
		}
	}
	return rows;
}

static void describe_entry(json_t *step, const struct mkey *key, uint64_t offset,
			   const struct model *model)
{
	const struct mtt *mtt = &key->mtt;
	uint64_t index = mtt_index(mtt, offset);
	uint64_t per_table = pgsz_table_size(model, mtt->count) / sizeof(uint64_t);

	set_count(step, "page_size", mtt_page_size(mtt));
	set_count(step, "mtt_entries", mtt->count);
	set_count(step, "index", index);
	if (per_table && key->kind == MKEY_REGION) {
		set_count(step, "root_index", index / per_table);
		set_count(step, "table_index", index % per_table);
	}
	set_hex(step, "page", mtt->pages[index]);
	set_hex(step, "page_offset", mtt_translate(mtt, offset) % mtt_page_size(mtt));
}

/* Adds a step for each key on the way to `*bus`, or sets nic->why. */
static bool walk(struct nic *nic, struct key_access at, json_t *steps, uint64_t *bus)
{
	for (unsigned int depth = 0; depth < KEY_DEPTH_MAX; depth++) {
		struct mkey *key = mkey_find(nic, at.key);
		uint64_t offset;
		json_t *step;

		if (!key || !mkey_check_range(nic, key, &at))
			return false;
		offset = at.addr - key->iova;
		step = json_pack("{ss}", "kind", mkey_kind_name(key->kind));
		json_array_append_new(steps, step);
		set_hex(step, "key", at.key);
		set_hex(step, "address", at.addr);
		set_hex(step, "iova", key->iova);
		set_hex(step, "offset", offset);
		if (key->kind == MKEY_ON_DEMAND)
			return key->page_fault(key, offset, 1, false, bus);
		if (!key->extents) {
			describe_entry(step, key, offset, nic->model);
			*bus = mtt_translate(&key->mtt, offset);
			return true;
		}
		mkey_follow(key, offset, &at);
		*bus = at.addr;
		if (key->privileged && at.key == PHYSICAL_LKEY)
			return true;
	}
	refuse(&nic->why, "key-too-deep", ELOOP, "the keys lie more than %d deep", KEY_DEPTH_MAX);
	return false;
}

/* The one NIC that has the key, tag and all; failing that, one that has its index. */
static struct device *device_with_key(struct daemon *daemon, uint32_t key, struct refusal *why)
{
	struct device *exact = NULL, *near = daemon->kernel.devices[0];

	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		struct device *dev = daemon->kernel.devices[i];
		const struct mkey *entry;
		bool same;

		nic_lock(&dev->nic);
		entry = mkey_entry(&dev->nic, key);
		same = entry && entry->key == key;
		nic_unlock(&dev->nic);
		if (same && exact) {
			refuse(why, "ambiguous-key", EINVAL,
			       "both %s and %s have key %#x; choose one with --nic",
			       exact->nic.config.name, dev->nic.config.name, key);
			return NULL;
		}
		exact = same ? dev : exact;
		near = entry ? dev : near;
	}
	return exact ?: near;
}

json_t *control_translate(struct daemon *daemon, json_t *request, struct refusal *why)
{
	const char *name = NULL, *key_text, *address_text;
	struct key_access at = { .length = 1 };
	json_t *steps, *answer = NULL;
	struct device *dev;
	uint64_t key, bus;

	if (json_unpack(request, "{ss ss s?s}", "key", &key_text, "address", &address_text, "nic",
			&name) ||
	    !parse_number(key_text, &key) || key > UINT32_MAX ||
	    !parse_number(address_text, &at.addr)) {
		refuse(why, "bad-control-request", EINVAL,
		       "translate needs a 32-bit key and an address");
		return NULL;
	}
	at.key = key;
	dev = name ? control_device(daemon, name, why) : device_with_key(daemon, at.key, why);
	if (!dev)
		return NULL;
	steps = json_array();
	nic_lock(&dev->nic);
	if (walk(&dev->nic, at, steps, &bus)) {
		answer = json_pack("{ss sO}", "nic", dev->nic.config.name, "steps", steps);
		set_hex(answer, "pa", bus);
	} else {
		*why = dev->nic.why;
	}
	nic_unlock(&dev->nic);
	json_decref(steps);
	return answer;
}
