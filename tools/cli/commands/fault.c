#include "tools/cli/commands/fault.h"

#include "emu/config/rule.h"
#include "hw/faults.h"
#include "tools/cli/client.h"
#include "tools/cli/table.h"

static const struct column columns[] = {
	{ "NIC", "nic", CELL_PLAIN },	{ "RULE", "rule", CELL_PLAIN },
	{ "SEEN", "seen", CELL_PLAIN }, { "HITS", "hits", CELL_PLAIN },
	{ "PID", "pid", CELL_PLAIN },	{ 0 },
};

static json_t *read_rules(char **texts, int count)
{
	json_t *rules = json_array();

	if (count > MAX_FAULTS)
		usage_error("a NIC takes at most %d fault rules", MAX_FAULTS);
	for (int i = 0; i < count; i++) {
		struct fault_rule rule;
		struct refusal why;

		if (fault_rule_parse(texts[i], &rule, &why))
			usage_error("%s", why.text);
		json_array_append_new(rules, json_text(texts[i]));
	}
	return rules;
}

int fault_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "clear", no_argument, NULL, 'c' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	bool clear = false, as_json = false;
	json_t *answer, *rules;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		clear |= option == 'c';
		as_json |= option == 'j';
	}
	if (clear)
		no_more_operands(argc, argv);
	answer = call_daemon(json_pack("{sssbso}", "command", "fault", "clear", clear, "rules",
				       read_rules(argv + optind, argc - optind)));
	rules = json_object_get(answer, "rules");
	if (as_json) {
		print_json(answer);
	} else if (json_array_size(rules)) {
		printf("seed %s\n", json_string_value(json_object_get(answer, "seed")));
		print_table(stdout, columns, rules);
	} else if (!clear && optind == argc) {
		puts("no fault rule is set");
	}
	json_decref(answer);
	return 0;
}
