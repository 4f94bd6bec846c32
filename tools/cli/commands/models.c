/* rnicemu models: the limits of each model, or of any --nic text, side by side. */
#include <inttypes.h>

#include "emu/config/keys.h"
#include "tools/cli/launch.h"
#include "tools/cli/table.h"
#include "tools/cli/ulp.h"

/* Masks and addresses are strings, since they do not fit JSON's numbers. */
static json_t *hex(uint64_t value)
{
	return json_sprintf("0x%" PRIx64, value);
}

static json_t *describe_model(const struct model *model)
{
	json_t *column = json_pack("{ss ss ss so sI}", "name", model->name, "chip", model->title,
				   "engine", model->vendor, "vendor_id", hex(model->vendor_id),
				   "vendor_part_id", (json_int_t)model->vendor_part_id);
	struct device_config config = { .nic.model = *model };

	for (const struct key *key = config_keys; key->name; key++) {
		uint64_t value;

		if (!(key->flags & KEY_LIMIT))
			continue;
		value = key_get(key, &config);
		json_object_set_new(column, key->name,
				    key->flags & KEY_HEX ? hex(value) : json_integer(value));
	}
	json_object_set_new(column, "page_sizes", hex(model->mr_page_sizes));
	json_object_set_new(column, "mtt_entries", json_integer(model->mtt_entries));
	json_object_set_new(column, "page_list", json_integer(model->page_list));
	return column;
}

int models_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "nic", required_argument, NULL, 'n' },
		{ "ulp", no_argument, NULL, 'u' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct device_config *nics = xzalloc(argc * sizeof(*nics));
	bool as_json = false, ulp = false;
	size_t count = 0;
	json_t *list;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 'n')
			parse_nic_option(optarg, &nics[count++]);
		as_json |= option == 'j';
		ulp |= option == 'u';
	}
	no_more_operands(argc, argv);
	list = json_array();
	for (size_t i = 0; i < (count ?: model_count()); i++) {
		const struct model *model = count ? &nics[i].nic.model : model_at(i);

		json_array_append_new(list, ulp ? ulp_describe(model) : describe_model(model));
	}
	if (ulp && !count)
		ulp_add_drivers(list);
	if (as_json)
		print_json(list);
	else if (ulp)
		print_table(stdout, ulp_columns, list);
	else
		print_sideways(stdout, list, "name", "MODEL");
	json_decref(list);
	free(nics);
	return EXIT_SUCCESS;
}
