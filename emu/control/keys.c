#include "emu/control/keys.h"

#include <inttypes.h>

#include "emu/control/listing.h"
#include "emu/machine.h"
#include "util/parse.h"

void row_set_hex(json_t *row, const char *key, uint64_t value)
{
	json_object_set_new(row, key, json_sprintf("0x%" PRIx64, value));
}

/* An implicit region's length is past the range of Jansson's integers. */
void row_set_count(json_t *row, const char *key, uint64_t value)
{
	json_object_set_new(row, key,
			    value > INT64_MAX ? json_real((double)value) : json_integer(value));
}

static owner_t describe_key(json_t *row, const struct machine *machine, uint32_t index)
{
	struct mkey_status key;
	bool paged;

	nic_query_mkey(machine->nic, index << KEY_TAG_BITS, &key, NULL);
	paged = key.mode == MKEY_MTT && key.entries;
	row_set_hex(row, "key", key.key);
	json_object_set_new(row, "kind", json_string(key.title));
	json_object_set_new(row, "valid", json_boolean(key.valid));
	row_set_count(row, "pd", key.pd);
	json_object_set_new(row, "access", json_string(format_rights(key.access).text));
	row_set_hex(row, "iova", key.iova);
	row_set_count(row, "length", key.length);
	row_set_count(row, "sg_entries", key.mode == MKEY_KLM ? key.entries : 0);
	row_set_count(row, "page_size", paged ? UINT64_C(1) << key.page_shift : 0);
	row_set_count(row, "mtt_entries", paged ? key.entries : 0);
	if (machine->kind->key_details && key.cookie)
		machine->kind->key_details->describe_key(row, &key,
							 &nic_config(machine->nic)->model);
	return key.owner;
}

int control_mrs(struct daemon *daemon, json_t *request, struct refusal *why)
{
	return listing_start(daemon, NIC_MKEY, describe_key, why);
}

static void describe_entry(json_t *row, const struct translation_step *step, uint64_t bus,
			   const struct machine *machine)
{
	uint64_t page_size = UINT64_C(1) << step->key.page_shift;

	row_set_count(row, "page_size", page_size);
	row_set_count(row, "mtt_entries", step->key.entries);
	row_set_count(row, "index", step->index);
	if (machine->kind->key_details && step->key.cookie)
		machine->kind->key_details->describe_step(row, step,
							  &nic_config(machine->nic)->model);
	row_set_hex(row, "page", step->page);
	row_set_hex(row, "page_offset", bus % page_size);
}

static json_t *describe_translation(const struct machine *machine,
				    const struct translation *translation)
{
	json_t *steps = json_array(),
	       *answer =
		       json_pack("{ss so}", "nic", nic_config(machine->nic)->name, "steps", steps);

	for (unsigned int i = 0; answer && i < translation->count; i++) {
		const struct translation_step *step = &translation->steps[i];
		json_t *row = json_pack("{ss}", "kind", step->key.title);

		row_set_hex(row, "key", step->key.key);
		row_set_hex(row, "address", step->address);
		row_set_hex(row, "iova", step->key.iova);
		row_set_hex(row, "offset", step->address - step->key.iova);
		if (step->key.mode == MKEY_MTT)
			describe_entry(row, step, translation->bus, machine);
		json_array_append_new(steps, row);
	}
	row_set_hex(answer, "pa", translation->bus);
	return answer;
}

/* The one NIC that has the key, tag and all; failing that, one that has its index. */
static struct machine *machine_with_key(struct daemon *daemon, uint32_t key, struct refusal *why)
{
	struct machine *exact = NULL, *near = daemon->machines[0];

	for (unsigned int i = 0; i < daemon->machine_count; i++) {
		struct machine *machine = daemon->machines[i];
		struct mkey_status status;
		bool entry, same;

		nic_lock(machine->nic);
		entry = !nic_query_mkey(machine->nic, key, &status, NULL);
		same = entry && status.key == key;
		nic_unlock(machine->nic);
		if (same && exact) {
			refuse(why, "ambiguous-key", EINVAL,
			       "both %s and %s have key %#x; choose one with --nic",
			       nic_config(exact->nic)->name, nic_config(machine->nic)->name, key);
			return NULL;
		}
		exact = same ? machine : exact;
		near = entry ? machine : near;
	}
	return exact ?: near;
}

json_t *control_translate(struct daemon *daemon, json_t *request, struct refusal *why)
{
	const char *name = NULL, *key_text, *address_text;
	struct translation translation;
	json_t *answer = NULL;
	struct machine *machine;
	uint64_t key, address;

	if (json_unpack(request, "{ss ss s?s}", "key", &key_text, "address", &address_text, "nic",
			&name) ||
	    !parse_number(key_text, &key) || key > UINT32_MAX ||
	    !parse_number(address_text, &address)) {
		refuse(why, "bad-control-request", EINVAL,
		       "translate needs a 32-bit key and an address");
		return NULL;
	}
	machine = name ? control_machine(daemon, name, why) : machine_with_key(daemon, key, why);
	if (!machine)
		return NULL;
	nic_lock(machine->nic);
	if (!nic_translate(machine->nic, key, address, &translation, why))
		answer = describe_translation(machine, &translation);
	nic_unlock(machine->nic);
	return answer;
}
