#include "verbs/abi/fault.h"

#include <inttypes.h>

#include "hw/faults.h"
#include "verbs/abi/fault_abi.h"

static int refuse_nic(const struct fault_rule *rule, struct refusal *why)
{
	return fault_rule_refuse(rule, why, "there is no NIC called '%s'", rule->nic);
}

static int refuse_count(struct refusal *why)
{
	return refuse(why, "too-many-fault-rules", ENOSPC, "a NIC takes at most %d fault rules",
		      MAX_FAULTS);
}

static int refuse_victim(const struct fault_rule *rule, struct refusal *why)
{
	return fault_rule_refuse(rule, why,
				 "there is no such queue to fail now; nth= or after= would wait");
}

int fault_rules_check(const char *const *texts, size_t count, const struct device_config *nics,
		      unsigned int nic_count, struct refusal *why)
{
	if (count > MAX_FAULTS)
		return refuse_count(why);
	for (size_t i = 0; i < count; i++) {
		struct fault_rule rule;
		int error = fault_rule_parse(texts[i], &rule, why);
		bool found = false;

		if (error)
			return error;
		for (unsigned int n = 0; n < nic_count; n++)
			found |= fault_rule_is_for(&rule, nics[n].nic.name);
		if (!found)
			return refuse_nic(&rule, why);
		if (fault_rule_needs_victim(&rule))
			return refuse_victim(&rule, why);
	}
	return 0;
}

static void add_rule(struct device *dev, const struct fault_rule *rule, owner_t owner)
{
	struct ucontext *uctx;

	fault_add(dev->nic, rule, owner);
	/* Posting verbs reach us only if the preload is told to ask. */
	LIST_FOREACH(uctx, &dev->contexts, link)
		if (rule->verb && uctx->allocated)
			uctx->bells->faulty = true;
}

/* `added` counts the rules that each NIC is about to get. */
static int check_rule(struct kernel *kernel, const struct fault_rule *rule, unsigned int *added,
		      struct refusal *why)
{
	bool found = false, full = false, victim = !fault_rule_needs_victim(rule);

	for (unsigned int n = 0; n < kernel->device_count; n++) {
		struct nic *nic = kernel->devices[n]->nic;

		if (!fault_rule_is_for(rule, nic_config(nic)->name))
			continue;
		found = true;
		nic_lock(nic);
		full |= fault_count(nic) + ++added[n] > MAX_FAULTS;
		victim = victim || fault_has_victim(nic, rule, 0);
		nic_unlock(nic);
	}
	if (!found)
		return refuse_nic(rule, why);
	if (!victim)
		return refuse_victim(rule, why);
	return full ? refuse_count(why) : 0;
}

int kernel_add_faults(struct kernel *kernel, const char *const *texts, size_t count,
		      struct refusal *why)
{
	unsigned int added[MAX_DEVICES] = { 0 };
	struct fault_rule rules[MAX_FAULTS];

	if (count > MAX_FAULTS)
		return refuse_count(why);
	for (size_t i = 0; i < count; i++) {
		int error = fault_rule_parse(texts[i], &rules[i], why) ?:
				    check_rule(kernel, &rules[i], added, why);

		if (error)
			return error;
	}
	for (unsigned int n = 0; n < kernel->device_count; n++) {
		struct nic *nic = kernel->devices[n]->nic;

		nic_lock(nic);
		for (size_t i = 0; i < count; i++)
			if (fault_rule_is_for(&rules[i], nic_config(nic)->name))
				add_rule(kernel->devices[n], &rules[i], 0);
		nic_unlock(nic);
	}
	return 0;
}

static int check_own_rule(struct nic *nic, const struct fault_rule *rule, owner_t owner,
			  struct refusal *why)
{
	if (!fault_rule_is_for(rule, nic_config(nic)->name))
		return fault_rule_refuse(rule, why, "set it through a context of '%s'", rule->nic);
	if (fault_rule_needs_victim(rule) && !fault_has_victim(nic, rule, owner))
		return refuse_victim(rule, why);
	return fault_count(nic) < MAX_FAULTS ? 0 : refuse_count(why);
}

static bool is_random(const struct fault_rule *rule)
{
	return rule->chance < FAULT_CERTAIN || rule->jitter || rule->kind == FAULT_CORRUPT;
}

static int method_add(struct command *cmd)
{
	struct nic *nic = cmd->dev->nic;
	owner_t owner = cmd->call->process->id;
	char text[FAULT_TEXT_SIZE + 1] = "";
	struct fault_rule rule;
	struct refusal why;
	int error = attr_read(cmd, FAULT_ATTR_RULE, text, sizeof(text) - 1);

	if (error < 0)
		return error;
	error = fault_rule_parse(text, &rule, &why) ?: check_own_rule(nic, &rule, owner, &why);
	if (error)
		return refuse(&cmd->why, why.name, -error, "%s", why.text);
	if (is_random(&rule))
		nic_explain(nic, owner, NOTE_MISTAKE, "fault-seed", "faults follow --seed %" PRIu64,
			    nic_config(nic)->seed);
	add_rule(cmd->dev, &rule, owner);
	return 0;
}

static int method_clear(struct command *cmd)
{
	faults_forget(cmd->dev->nic, cmd->call->process->id);
	return 0;
}

const struct method fault_methods[] = {
	{ FAULT_OBJECT, FAULT_METHOD_ADD, "rnicemu_fault", method_add, false },
	{ FAULT_OBJECT, FAULT_METHOD_CLEAR, "rnicemu_fault_clear", method_clear, true },
	{ 0 },
};
