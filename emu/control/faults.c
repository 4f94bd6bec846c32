#include "emu/control/faults.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hw/faults.h"
#include "verbs/abi/fault.h"

static int add_rules(struct kernel *kernel, const json_t *rules, struct refusal *why)
{
	const char **texts = xreallocarray(NULL, json_array_size(rules) + 1, sizeof(*texts));
	const json_t *rule;
	size_t i;
	int error;

	json_array_foreach(rules, i, rule)
		texts[i] = json_string_value(rule) ?: "";
	error = kernel_add_faults(kernel, texts, json_array_size(rules), why);
	free((void *)texts);
	return error;
}

static void list_rules(const struct daemon *daemon, const struct nic *nic, json_t *rows)
{
	for (unsigned int i = 0; i < fault_count(nic); i++) {
		struct fault_status fault = fault_query(nic, i);
		json_t *row = json_pack("{sosIsI}", "rule", json_text(fault.text), "seen",
					(json_int_t)fault.seen, "hits", (json_int_t)fault.hits);

		json_array_append_new(rows, control_add_owner(row, daemon, nic, fault.owner));
	}
}

json_t *control_fault(struct daemon *daemon, json_t *request, struct refusal *why)
{
	struct kernel *kernel = &daemon->kernel;
	json_t *rows;

	if (add_rules(kernel, json_object_get(request, "rules"), why))
		return NULL;
	rows = json_array();
	for (unsigned int n = 0; n < kernel->device_count; n++) {
		struct nic *nic = kernel->devices[n]->nic;

		nic_lock(nic);
		if (json_is_true(json_object_get(request, "clear")))
			faults_clear(nic);
		list_rules(daemon, nic, rows);
		nic_unlock(nic);
	}
	return json_pack("{soso}", "seed",
			 json_sprintf("%" PRIu64, kernel->devices[0]->config.nic.seed), "rules",
			 rows);
}
