/* The options that configure a daemon. */
#include <pwd.h>
#include <stdlib.h>

#include "emu/config/spec.h"
#include "emu/faults.h"
#include "tools/cli/launch.h"

static const char *const default_nics[] = { "mlx5", "hns" };

void parse_nic_option(const char *spec, struct device_config *config)
{
	struct refusal remark, why;

	if (spec_parse(spec, config, &remark, &why))
		usage_error("--nic %s: %s", spec, why.text);
	if (remark.text[0])
		complain("--nic %s: %s", spec, remark.text);
}

static void add_nic(struct daemon_config *config, const char *spec)
{
	if (config->nic_count == MAX_DEVICES)
		usage_error("--nic %s: a daemon has at most %d NICs", spec, MAX_DEVICES);
	parse_nic_option(spec, &config->nics[config->nic_count++]);
}

static void set_vxlan(struct daemon_config *config, const char *text)
{
	struct refusal why;

	if (config->vxlan.peer_count)
		usage_error("--vxlan is given twice; name all the peers in one, with commas");
	if (vxlan_parse(text, &config->vxlan, &why))
		usage_error("%s", why.text);
}

static bool uses_switch(const struct daemon_config *config)
{
	for (unsigned int i = 0; i < config->nic_count; i++)
		if (config->nics[i].link.kind != LINK_SOCKET)
			return true;
	return false;
}

static void allow_user(struct daemon_config *config, const char *user)
{
	const struct passwd *entry = getpwnam(user);

	if (config->allowed_user_count == ALLOWED_USERS_MAX)
		usage_error("--allow-user %s: a daemon takes at most %d", user, ALLOWED_USERS_MAX);
	if (!entry && user[strspn(user, "0123456789")])
		usage_error("--allow-user %s: there is no such user here; a number will do", user);
	config->allowed_users[config->allowed_user_count++] =
		entry ? entry->pw_uid : (uid_t)number_option("--allow-user", user, UINT32_MAX - 1);
}

static void record_option(struct launch *launch, int option, const char *value)
{
	static const struct option options[] = { LAUNCH_OPTIONS };
	char *before = launch->options;
	size_t i = 0;

	while (options[i].val != option)
		i++;
	launch->options = xasprintf("%s%s--%s%s%s", before ?: "", before ? " " : "",
				    options[i].name, value ? " " : "", value ?: "");
	launch->config.options = launch->options;
	launch->configured = true;
	free(before);
}

void launch_option(struct launch *launch, int option, const char *value)
{
	record_option(launch, option, value);
	switch (option) {
	case OPTION_ALLOW_USER:
		allow_user(&launch->config, value);
		break;
	case OPTION_NIC:
		add_nic(&launch->config, value);
		break;
	case OPTION_VXLAN:
		set_vxlan(&launch->config, value);
		break;
	case OPTION_PCAP:
		launch->config.pcap = value;
		break;
	case OPTION_FAULT:
		launch->faults = xreallocarray(launch->faults, launch->fault_count + 1,
					       sizeof(*launch->faults));
		launch->faults[launch->fault_count++] = value;
		break;
	case OPTION_SEED:
		launch->seed = number_option("--seed", value, INT64_MAX);
		launch->seed_given = true;
		break;
	case OPTION_STRICT:
		launch->strict = true;
		break;
	case OPTION_LOG:
		launch->log = value;
		break;
	}
}

static int check_faults(const struct launch *launch, struct refusal *why)
{
	struct fault_target targets[MAX_DEVICES];

	for (unsigned int i = 0; i < launch->config.nic_count; i++)
		targets[i] = (struct fault_target){ .name = launch->config.nics[i].nic.name };
	return faults_set(targets, launch->config.nic_count, 0, launch->faults, launch->fault_count,
			  why);
}

void launch_complete(struct launch *launch)
{
	struct daemon_config *config = &launch->config;
	struct refusal why;

	if (!config->nic_count)
		for (size_t i = 0; i < ARRAY_SIZE(default_nics); i++)
			add_nic(config, default_nics[i]);
	if (spec_complete(config->nics, config->nic_count, &why) || check_faults(launch, &why))
		usage_error("%s", why.text);
	if (config->vxlan.peer_count && !uses_switch(config))
		usage_error(
			"--vxlan: no NIC is on the switch; add one, as in --nic mlx5,net=192.0.2.1/24");
	if (!launch->seed_given)
		launch->seed = random_seed();
	for (unsigned int i = 0; i < config->nic_count; i++) {
		config->nics[i].nic.seed = launch->seed;
		config->nics[i].nic.strict = launch->strict;
	}
	config->socket_path = launch->location.socket;
	config->linger = NEVER;
}
