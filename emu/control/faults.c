#include "emu/control/faults.h"

#include <inttypes.h>

#include "emu/faults.h"
#include "emu/machine.h"
#include "hw/faults.h"

static int add_rules(struct daemon *daemon, const json_t *rules, struct refusal *why)
{
	/* One too many is enough to be refused. */
	const char *texts[MAX_FAULTS + 1];
	size_t count = MIN(json_array_size(rules), ARRAY_SIZE(texts));

	for (size_t i = 0; i < count; i++)
		texts[i] = json_string_value(json_array_get(rules, i)) ?: "";
	return daemon_set_faults(daemon, texts, count, why);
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
	json_t *rows;

	if (add_rules(daemon, json_object_get(request, "rules"), why))
		return NULL;
	rows = json_array();
	for (unsigned int n = 0; n < daemon->machine_count; n++) {
		struct nic *nic = daemon->machines[n]->nic;

		nic_lock(nic);
		if (json_is_true(json_object_get(request, "clear")))
			faults_clear(nic);
		list_rules(daemon, nic, rows);
		nic_unlock(nic);
	}
	return json_pack("{soso}", "seed",
			 json_sprintf("%" PRIu64, nic_config(daemon->machines[0]->nic)->seed),
			 "rules", rows);
}
