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

static json_t *key_row(const struct daemon *daemon, struct nic *nic, uint32_t index)
{
	const struct region *region;
	struct mkey_status key;
	bool paged;
	json_t *row;

	nic_query_mkey(nic, index << KEY_TAG_BITS, &key, NULL);
	region = key.cookie;
	paged = key.mode == MKEY_MTT && key.entries;
	row = control_add_owner(json_object(), daemon, nic, key.owner);
	set_hex(row, "key", key.key);
	json_object_set_new(row, "kind", json_string(key.title));
	json_object_set_new(row, "valid", json_boolean(key.valid));
	set_count(row, "pd", key.pd);
	json_object_set_new(row, "access", json_string(format_rights(key.access).text));
	set_hex(row, "iova", key.iova);
	set_count(row, "length", key.length);
	if (region->kind == REGION_PINNED) {
		set_hex(row, "address", region->umem.address);
		describe_pgsz(row, &region->pgsz, &nic_config(nic)->model);
		return row;
	}
	set_count(row, "sg_entries", key.mode == MKEY_KLM ? key.entries : region->pgsz.sg_entries);
	if (key.mode == MKEY_ON_DEMAND)
		set_count(row, "page_size", HOST_PAGE);
	else
		set_count(row, "page_size", paged ? UINT64_C(1) << key.page_shift : 0);
	set_count(row, "mtt_entries", paged ? key.entries : 0);
	return row;
}

json_t *control_mrs(struct daemon *daemon, json_t *request, struct refusal *why)
{
	return control_rows(daemon, NIC_MKEY, key_row);
}

static void describe_entry(json_t *row, const struct translation_step *step, uint64_t bus,
			   const struct model *model)
{
	const struct region *region = step->key.cookie;
	uint64_t page_size = UINT64_C(1) << step->key.page_shift;
	uint64_t per_table = pgsz_table_size(model, step->key.entries) / sizeof(uint64_t);

	set_count(row, "page_size", page_size);
	set_count(row, "mtt_entries", step->key.entries);
	set_count(row, "index", step->index);
	if (per_table && region->kind == REGION_PINNED) {
		set_count(row, "root_index", step->index / per_table);
		set_count(row, "table_index", step->index % per_table);
	}
	set_hex(row, "page", step->page);
	set_hex(row, "page_offset", bus % page_size);
}

static json_t *describe_translation(const struct nic_config *nic,
				    const struct translation *translation)
{
	json_t *steps = json_array(),
	       *answer = json_pack("{ss so}", "nic", nic->name, "steps", steps);

	for (unsigned int i = 0; answer && i < translation->count; i++) {
		const struct translation_step *step = &translation->steps[i];
		json_t *row = json_pack("{ss}", "kind", step->key.title);

		set_hex(row, "key", step->key.key);
		set_hex(row, "address", step->address);
		set_hex(row, "iova", step->key.iova);
		set_hex(row, "offset", step->address - step->key.iova);
		if (step->key.mode == MKEY_MTT)
			describe_entry(row, step, translation->bus, &nic->model);
		json_array_append_new(steps, row);
	}
	set_hex(answer, "pa", translation->bus);
	return answer;
}

/* The one NIC that has the key, tag and all; failing that, one that has its index. */
static struct device *device_with_key(struct daemon *daemon, uint32_t key, struct refusal *why)
{
	struct device *exact = NULL, *near = daemon->kernel.devices[0];

	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		struct device *dev = daemon->kernel.devices[i];
		struct mkey_status status;
		bool entry, same;

		nic_lock(dev->nic);
		entry = !nic_query_mkey(dev->nic, key, &status, NULL);
		same = entry && status.key == key;
		nic_unlock(dev->nic);
		if (same && exact) {
			refuse(why, "ambiguous-key", EINVAL,
			       "both %s and %s have key %#x; choose one with --nic",
			       exact->config.nic.name, dev->config.nic.name, key);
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
	struct translation translation;
	json_t *answer = NULL;
	struct device *dev;
	uint64_t key, address;

	if (json_unpack(request, "{ss ss s?s}", "key", &key_text, "address", &address_text, "nic",
			&name) ||
	    !parse_number(key_text, &key) || key > UINT32_MAX ||
	    !parse_number(address_text, &address)) {
		refuse(why, "bad-control-request", EINVAL,
		       "translate needs a 32-bit key and an address");
		return NULL;
	}
	dev = name ? control_device(daemon, name, why) : device_with_key(daemon, key, why);
	if (!dev)
		return NULL;
	nic_lock(dev->nic);
	if (!nic_translate(dev->nic, key, address, &translation, why))
		answer = describe_translation(nic_config(dev->nic), &translation);
	nic_unlock(dev->nic);
	return answer;
}
