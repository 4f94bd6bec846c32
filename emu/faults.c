#include "emu/faults.h"

#include <errno.h>
#include <inttypes.h>

#include "emu/config/rule.h"
#include "emu/machine.h"

static bool rules_were_set;

bool faults_can_cause(const char *name)
{
	/* What a correct program meets when a packet, a peer or the device fails. */
	static const char *const consequences[] = {
		"cm-not-connected",
		"cm-qp-state",
		"cm-timeout",
		"cm-wrong-state",
		"device-failed",
		"device-removed",
		"empty-gid",
		"fault-rule",
		"no-such-qp",
		"out-of-sequence",
		"port-down",
		"receives-flushed",
		"remote-access-error",
		"remote-invalid-request",
		"remote-operation-error",
		"retry-exceeded",
		"rnr-retry-exceeded",
		"sends-flushed",
		"srq-failed",
		"stream-flushed",
		"uc-message-dropped",
		"uc-out-of-sequence",
	};

	for (size_t i = 0; rules_were_set && i < ARRAY_SIZE(consequences); i++)
		if (!strcmp(consequences[i], name))
			return true;
	return false;
}

static bool is_for(const struct fault_rule *rule, const struct fault_target *target)
{
	return !rule->nic[0] || !strcmp(rule->nic, target->name);
}

static int refuse_count(struct refusal *why)
{
	return refuse_as(why, NOTE_EMULATOR, "too-many-fault-rules", ENOSPC,
			 "a NIC takes at most %d fault rules", MAX_FAULTS);
}

/* It fails QPs, CQs or SRQs the moment it is set, so there must be some. */
static bool needs_victim(const struct fault_rule *rule)
{
	bool fails_queues = rule->kind >= FAULT_FATAL_QP && rule->kind <= FAULT_FATAL_SRQ;

	return fails_queues && !rule->on_packet && !rule->after;
}

/* `added` counts the rules that each target is about to get. */
static int check_rule(const struct fault_target *targets, unsigned int target_count, owner_t owner,
		      const struct fault_rule *rule, unsigned int *added, struct refusal *why)
{
	bool found = false, full = false, lacks_victim = needs_victim(rule);

	for (unsigned int i = 0; i < target_count; i++) {
		struct nic *nic = targets[i].nic;

		if (!is_for(rule, &targets[i]))
			continue;
		found = true;
		added[i]++;
		if (!nic)
			continue;
		nic_lock(nic);
		if (fault_count(nic) + added[i] > MAX_FAULTS)
			full = true;
		if (lacks_victim && fault_has_victim(nic, rule, owner))
			lacks_victim = false;
		nic_unlock(nic);
	}
	if (!found && owner)
		return fault_rule_refuse(rule, why, "set it through a context of '%s'", rule->nic);
	if (!found)
		return fault_rule_refuse(rule, why, "there is no NIC called '%s'", rule->nic);
	if (lacks_victim)
		return fault_rule_refuse(
			rule, why, "there is no such queue to fail now; nth= or after= would wait");
	return full ? refuse_count(why) : 0;
}

static bool is_random(const struct fault_rule *rule)
{
	return rule->chance < FAULT_CERTAIN || rule->jitter || rule->kind == FAULT_CORRUPT;
}

static int add_rule(struct nic *nic, owner_t owner, const struct fault_rule *rule,
		    struct refusal *why)
{
	int err;

	nic_lock(nic);
	/* The command line prints the seed itself. */
	if (owner && is_random(rule))
		nic_explain(nic, owner, NOTE_EMULATOR, "fault-seed",
			    "faults follow --seed %" PRIu64, nic_config(nic)->seed);
	err = fault_add(nic, rule, owner, why);
	rules_were_set |= !err;
	nic_unlock(nic);
	return err;
}

int faults_set(const struct fault_target *targets, unsigned int target_count, owner_t owner,
	       const char *const *texts, size_t count, struct refusal *why)
{
	unsigned int added[MAX_DEVICES] = { 0 };
	struct fault_rule rules[MAX_FAULTS];
	int err = count > MAX_FAULTS ? refuse_count(why) : 0;

	for (size_t i = 0; !err && i < count; i++) {
		err = fault_rule_parse(texts[i], &rules[i], why);
		if (!err)
			err = check_rule(targets, target_count, owner, &rules[i], added, why);
	}
	for (const struct fault_target *target = targets; target < targets + target_count; target++)
		for (size_t i = 0; !err && target->nic && i < count; i++)
			if (is_for(&rules[i], target))
				err = add_rule(target->nic, owner, &rules[i], why);
	return err;
}

int client_set_fault(struct nic *nic, owner_t owner, const char *text, struct refusal *why)
{
	struct fault_target target = { nic_config(nic)->name, nic };

	return faults_set(&target, 1, owner, &text, 1, why);
}

int daemon_set_faults(struct daemon *daemon, const char *const *texts, size_t count,
		      struct refusal *why)
{
	struct fault_target targets[MAX_DEVICES];

	for (unsigned int i = 0; i < daemon->machine_count; i++) {
		struct nic *nic = daemon->machines[i]->nic;

		targets[i] = (struct fault_target){ nic_config(nic)->name, nic };
	}
	return faults_set(targets, daemon->machine_count, 0, texts, count, why);
}
