#include "emu/config/rule.h"

#include <errno.h>
#include <stdio.h>

#include "emu/config/keys.h"
#include "emu/config/rule_values.h"
#include "util/text.h"

#define REORDER_DELAY (100 * USEC)
/* Each key takes at least two characters of a rule. */
#define MAX_KEYS (FAULT_TEXT_SIZE / 2)

struct given_keys {
	const struct key *keys[MAX_KEYS];
	unsigned int count;
};

static int quote_rule(const struct fault_rule *rule, struct refusal *why)
{
	return refusal_prefix(why, "fault rule '%s': ", rule->text);
}

int fault_rule_refuse(const struct fault_rule *rule, struct refusal *why, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vrefuse(why, NOTE_MISTAKE, "bad-fault-rule", EINVAL, format, args);
	va_end(args);
	return quote_rule(rule, why);
}

static int set_key(const struct key *key, struct fault_rule *rule, const char *value,
		   struct refusal *why)
{
	return key_set(key, rule, value ? value : "", why) ? quote_rule(rule, why) : 0;
}

/* Lists the keys that have `flag`, and that apply to one of `kinds`. */
static int append_names(struct refusal *why, enum key_flag flag, unsigned int kinds)
{
	const char *separator = "";

	for (const struct key *key = config_keys; key->name; key++) {
		if (key->flags & flag && key->kinds & kinds) {
			refusal_append(why, "%s%s", separator, key->name);
			separator = ", ";
		}
	}
	return -EINVAL;
}

static int take_fault(struct fault_rule *rule, char **rest, struct refusal *why)
{
	char *value, *name = next_item(rest, &value);
	const struct key *fault = key_find(name, KEY_FAULT);

	if (!fault) {
		fault_rule_refuse(rule, why, "unknown fault '%s'; a rule starts with one of ",
				  name);
		return append_names(why, KEY_FAULT, ~0U);
	}
	rule->kind = ilog2(fault->kinds);
	if (!value && fault->parse == parse_chance)
		return 0;
	return set_key(fault, rule, value, why);
}

static bool is_given(const struct key *key, const struct given_keys *given,
		     const struct fault_rule *rule)
{
	for (unsigned int i = 0; i < given->count; i++)
		if (given->keys[i] == key)
			return true;
	/* The fault's own value may have been the chance. */
	return key->parse == parse_chance && rule->chance != FAULT_CERTAIN;
}

static int take_key(struct fault_rule *rule, char **rest, struct given_keys *given,
		    struct refusal *why)
{
	char *value, *name = next_item(rest, &value);
	const struct key *key = key_find(name, KEY_RULE);
	unsigned int kind = 1U << rule->kind;

	if (key_find(name, KEY_FAULT))
		return fault_rule_refuse(rule, why,
					 "'%s' is a second fault; give it a rule of its own", name);
	if (!key || !(key->kinds & kind)) {
		fault_rule_refuse(rule, why, "unknown key '%s'; this fault takes ", name);
		return append_names(why, KEY_RULE, kind);
	}
	if (is_given(key, given, rule))
		return fault_rule_refuse(rule, why, "%s is given twice", name);
	given->keys[given->count++] = key;
	if (key->flags & KEY_PICKS_PACKET)
		rule->on_packet = true;
	return set_key(key, rule, value, why);
}

static int check_whole(const struct fault_rule *rule, struct refusal *why)
{
	if (rule->jitter > rule->delay)
		return fault_rule_refuse(rule, why, "the jitter is larger than the delay");
	if (fault_rule_stops_nic(rule) && rule->qpn && !rule->on_packet)
		return fault_rule_refuse(rule, why, "qp= says whose packets to count; add nth=");
	return 0;
}

int fault_rule_parse(const char *text, struct fault_rule *rule, struct refusal *why)
{
	struct given_keys given = { .count = 0 };
	char copy[FAULT_TEXT_SIZE], *rest;
	int err;

	if (strlen(text) >= sizeof(copy))
		return refuse(why, "bad-fault-rule", EINVAL,
			      "fault rule '%.40s...' is longer than %zu characters", text,
			      sizeof(copy) - 1);
	*rule = (struct fault_rule){ .chance = FAULT_CERTAIN,
				     .delay = REORDER_DELAY,
				     .value = ENOMEM };
	snprintf(copy, sizeof(copy), "%s", text);
	rest = text_trim(copy);
	snprintf(rule->text, sizeof(rule->text), "%s", rest);
	err = take_fault(rule, &rest, why);
	while (!err && rest)
		err = take_key(rule, &rest, &given, why);
	return err ? err : check_whole(rule, why);
}
