/* rnicemu models: the limits of each model, or of any --nic text, side by side. */
#include <inttypes.h>

#include "emu/spec.h"
#include "tools/launch.h"
#include "tools/table.h"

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

	for (const struct limit *limit = limits; limit < limits + limit_count; limit++) {
		uint64_t value = limit_get(limit, model);

		json_object_set_new(column, limit->name,
				    limit->flags & LIMIT_HEX ? hex(value) : json_integer(value));
	}
	json_object_set_new(column, "page_sizes", hex(model->mr_page_sizes));
	json_object_set_new(column, "mtt_entries", json_integer(model->mtt_entries));
	json_object_set_new(column, "page_list", json_integer(model->page_list));
	return column;
}

int cmd_models(int argc, char **argv)
{
	static const struct option options[] = {
		{ "nic", required_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	json_t *columns = json_array();
	struct device_config config;
	bool as_json = false;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 'j') {
			as_json = true;
		} else {
			parse_nic_option(optarg, &config);
			json_array_append_new(columns, describe_model(&config.nic.model));
		}
	}
	no_more_operands(argc, argv);
	if (!json_array_size(columns))
		for (size_t i = 0; i < model_count; i++)
			json_array_append_new(columns, describe_model(&models[i]));
	if (as_json)
		print_json(columns);
	else
		print_sideways(stdout, columns, "name", "MODEL");
	json_decref(columns);
	return EXIT_SUCCESS;
}
