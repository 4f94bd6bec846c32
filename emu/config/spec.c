#include "emu/config/spec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "emu/config/bounds.h"
#include "emu/config/devinfo.h"
#include "hw/pci_function.h"

#define MAX_SETTINGS 64
#define SGE_SIZE 16
/* Past this the driver refuses max_sge_rd itself, rather than the WQE that follows from it. */
#define MORE_SGES_MAX 32
#define MAX_DEVINFO_SIZE (4 * MiB)
#define ADVERTISED "advertised_"

struct settings {
	const char *model; /* NULL if the text starts with a key */
	struct {
		const char *key, *value;
	} items[MAX_SETTINGS];
	unsigned int count;
};

int spec_set(struct device_config *config, const char *name, const char *value, struct refusal *why)
{
	const struct key *key = key_find(name, KEY_NIC);

	if (key)
		return key_set(key, config, value, why);
	return refuse(
		why, "unknown-key", EINVAL,
		"unknown key '%.80s'; `rnicemu run --help` lists the keys, and `rnicemu models` the limits",
		name);
}

static int split_settings(char *text, struct settings *settings, struct refusal *why)
{
	for (char *rest = text; rest;) {
		bool first = rest == text;
		char *value, *key = next_item(&rest, &value);

		if (!value && first) {
			settings->model = key;
			continue;
		}
		if (!value)
			return refuse(why, "key-without-value", EINVAL,
				      "'%.80s' is not of the form key=value", key);
		if (settings->count == MAX_SETTINGS)
			return refuse(why, "too-many-keys", EINVAL, "there are more than %d keys",
				      MAX_SETTINGS);
		settings->items[settings->count].key = key;
		settings->items[settings->count++].value = value;
	}
	return 0;
}

/* As with every key, the last one counts. */
static const char *find_setting(const struct settings *settings, const char *key)
{
	for (unsigned int i = settings->count; i--;)
		if (!strcmp(settings->items[i].key, key))
			return settings->items[i].value;
	return NULL;
}

/* `text` has room for MAX_DEVINFO_SIZE bytes and a NUL, and is all zeros. */
static int read_devinfo(const char *path, char *text, struct refusal *why)
{
	/* No shell expands a tilde in the middle of a word. */
	const char *home = strncmp(path, "~/", 2) ? NULL : getenv("HOME");
	char *expanded = xasprintf("%s%s", home ? home : "", home ? path + 1 : path);
	FILE *file = fopen(expanded, "re");
	size_t length = file ? fread(text, 1, MAX_DEVINFO_SIZE, file) : 0;
	int err = 0;

	if (!file || ferror(file))
		err = refuse(why, "like-unreadable", EINVAL, "cannot read the file: %s",
			     strerror(errno));
	else if (length == MAX_DEVINFO_SIZE)
		err = refuse(why, "like-too-large", EINVAL, "the file must be smaller than %s",
			     format_size(MAX_DEVINFO_SIZE).text);
	else if (strlen(text) != length)
		err = refuse(
			why, "like-not-text", EINVAL,
			"the file has NUL bytes, as UTF-16 has; save it as plain text in UTF-8");
	if (file)
		fclose(file);
	free(expanded);
	return err;
}

static int refuse_model(const char *name, struct refusal *why)
{
	if (name)
		refuse(why, "unknown-model", 0, "unknown model '%.80s'; the models are", name);
	else
		refuse(why, "no-model", 0, "a model or like=FILE must be given; the models are");
	for (size_t i = 0; i < model_count(); i++) {
		const struct model *row = model_at(i);

		refusal_append(why, "%s %s", i ? "," : "", row->name);
		if (row->vendor_default)
			refusal_append(why, " (= %s)", row->vendor);
	}
	return -EINVAL;
}

static int choose_model(const struct settings *settings, struct devinfo *devinfo,
			struct device_config *config, struct refusal *remark, struct refusal *why)
{
	const char *like = find_setting(settings, "like"), *hca = find_setting(settings, "hca");
	const struct model *row = settings->model ? model_find(settings->model) : NULL;
	char *text;
	int err;

	if (!row && (settings->model || !like))
		return refuse_model(settings->model, why);
	if (!like) {
		config->nic.model = *row;
		return hca ? refuse(why, "hca-without-like", EINVAL, "hca= needs like=FILE") : 0;
	}
	text = xzalloc(MAX_DEVINFO_SIZE + 1);
	err = read_devinfo(like, text, why);
	if (!err)
		err = devinfo_parse(text, hca, settings->model, devinfo, config, remark, why);
	free(text);
	return err;
}

/* Makes the limits that depend on others follow them, and checks that they agree. */
static int derive_limits(const struct settings *settings, struct model *model, struct refusal *why)
{
	const struct model *row = model_find(model->name);
	unsigned int gids = bounds_least_gids(model);

	if (find_setting(settings, "max_sge") && !find_setting(settings, "max_sge_rd"))
		model->max_sge_rd = MIN(model->max_sge_rd, model->max_sge);
	/* A listing of the real chip asks for its behaviour, and any other value for a limit. */
	model->enforces_max_sge =
		find_setting(settings, "max_sge") || model->max_sge != row->max_sge;
	if (row->max_read_wqe && model->max_sge_rd > row->max_sge_rd &&
	    !find_setting(settings, "max_read_wqe"))
		model->max_read_wqe +=
			MIN(model->max_sge_rd - row->max_sge_rd, MORE_SGES_MAX) * SGE_SIZE;
	if (model->page_size_cap != row->page_size_cap && !find_setting(settings, "page_sizes"))
		model->mr_page_sizes &= model->page_size_cap;
	if (!model->mr_page_sizes)
		return refuse(why, "no-usable-page-size", EINVAL,
			      "page_size_cap %#llx has no page size that %s can use",
			      (unsigned long long)model->page_size_cap, row->title);
	if (model->gid_tbl_len < gids)
		return refuse(why, "gid-table-too-small", EINVAL,
			      "gid_tbl_len is %u, but the port has %u GIDs", model->gid_tbl_len,
			      gids);
	return 0;
}

static int check_first_gid(const struct device_config *config, struct refusal *why)
{
	const struct model *model = &config->nic.model;

	if (config->first_gid + bounds_least_gids(model) <= model->gid_tbl_len)
		return 0;
	return refuse(
		why, "gid-table-too-small", EINVAL,
		"first_gid is %u, but the port's %u GIDs must fit a table of %u (gid_tbl_len)",
		config->first_gid, bounds_least_gids(model), model->gid_tbl_len);
}

static int check_attachment(const struct settings *settings, struct refusal *why)
{
	static const char *const socket_keys[] = { "addr", "udp_port", "socket_buffer", "gso" };

	for (size_t i = 0; i < ARRAY_SIZE(socket_keys); i++)
		if (find_setting(settings, "net") && find_setting(settings, socket_keys[i]))
			return refuse(
				why, "conflicting-keys", EINVAL,
				"%s= is for a UDP socket, and net= puts the NIC on the switch instead; give one of them",
				socket_keys[i]);
	return 0;
}

static int check_guest_nic(const struct settings *settings, const struct device_config *config,
			   struct refusal *why)
{
	static const char *const host_keys[] = { "addr",      "net",	       "mtu",
						 "udp_port",  "socket_buffer", "gso",
						 "pages",     "max_segment",   "memlock",
						 "first_gid", "sysfs_refresh" };
	const struct model *model = &config->nic.model;

	if (!pci_function_find(model))
		return refuse_as(
			why, NOTE_NOT_MODELLED, "no-pci-function", EOPNOTSUPP,
			"%s cannot be a guest's PCI device, since the firmware that its kernel driver talks to is not modelled; `rnicemu run` gives it to programs",
			model->title);
	for (size_t i = 0; i < ARRAY_SIZE(host_keys); i++)
		if (find_setting(settings, host_keys[i]))
			return refuse(
				why, "conflicting-keys", EINVAL,
				"%s= is for a NIC of processes; a guest's own kernel decides that",
				host_keys[i]);
	return 0;
}

/* The limits that the device enforces, and that a query reports. */
static const struct advertisable {
	const char *name;
	bool reaches_guests; /* by the firmware's capabilities, and not by the driver's constants */
} advertisable[] = {
	{ "max_qp", true },
	{ "max_qp_wr", true },
	{ "max_sge", false },
	{ "max_sge_rd", false },
	{ "max_cq", true },
	{ "max_cqe", true },
	{ "max_mr", true },
	{ "max_mr_size", false },
	{ "max_mw", false },
	{ "max_pd", true },
	{ "max_ah", false },
	{ "max_qp_rd_atom", true },
	{ "max_qp_init_rd_atom", true },
	{ "max_srq", true },
	{ "max_srq_wr", true },
	{ "max_srq_sge", false },
	{ "max_mcast_grp", true },
	{ "max_mcast_qp_attach", true },
	{ "max_msg_sz", true },
	{ "page_list", true },
};

/* The limit that a key such as advertised_max_sge is about, or NULL for any other key. */
static const char *advertised_limit(const char *key)
{
	return strncmp(key, ADVERTISED, strlen(ADVERTISED)) ? NULL : key + strlen(ADVERTISED);
}

static int check_advertisable(const char *name, bool to_guest, struct refusal *why)
{
	for (size_t i = 0; i < ARRAY_SIZE(advertisable); i++) {
		if (strcmp(advertisable[i].name, name) != 0)
			continue;
		if (!to_guest || advertisable[i].reaches_guests)
			return 0;
		return refuse(why, "conflicting-keys", EINVAL,
			      ADVERTISED
			      "%s= is for a NIC of processes; a guest's own driver decides that",
			      name);
	}
	refuse(why, "unknown-key", EINVAL,
	       "unknown key '" ADVERTISED "%.40s'; after " ADVERTISED " comes one of", name);
	for (size_t i = 0; i < ARRAY_SIZE(advertisable); i++)
		refusal_append(why, " %s", advertisable[i].name);
	return -EINVAL;
}

/* It starts from the limits that are enforced, so those must be final. */
static int set_advertised(const struct settings *settings, struct device_config *config,
			  struct refusal *why)
{
	struct device_config told = *config;

	for (unsigned int i = 0; i < settings->count; i++) {
		const char *name = advertised_limit(settings->items[i].key);

		if (!name)
			continue;
		if (check_advertisable(name, config->pci_socket[0], why))
			return -EINVAL;
		if (spec_set(&told, name, settings->items[i].value, why))
			return refusal_prefix(why, ADVERTISED);
		config->nic.advertised = told.nic.model;
		config->nic.advertised.features = config->nic.model.features;
	}
	return 0;
}

static int apply_settings(const struct settings *settings, struct device_config *config,
			  struct refusal *remark, struct refusal *why)
{
	struct devinfo devinfo = { 0 };
	int err = choose_model(settings, &devinfo, config, remark, why);

	for (unsigned int i = 0; !err && i < settings->count; i++)
		if (!advertised_limit(settings->items[i].key))
			err = spec_set(config, settings->items[i].key, settings->items[i].value,
				       why);
	if (!err && config->pci_socket[0]) {
		err = check_guest_nic(settings, config, why);
		config->link.kind = LINK_GUEST;
	}
	if (!err)
		err = check_attachment(settings, why);
	if (err)
		return err;
	for (unsigned int i = 0; i < devinfo.count; i++)
		devinfo.limits[i].is_overridden =
			find_setting(settings, devinfo.limits[i].key->name);
	devinfo_take_limits(&devinfo, config, remark);
	err = derive_limits(settings, &config->nic.model, why);
	if (!err)
		err = check_first_gid(config, why) ?: bounds_check(config, why);
	if (err && find_setting(settings, "like"))
		refusal_append(why, "; a key beside like= overrides the file");
	return err ?: set_advertised(settings, config, why);
}

int spec_parse(const char *spec, struct device_config *config, struct refusal *remark,
	       struct refusal *why)
{
	struct settings settings = { 0 };
	char *text = xasprintf("%s", spec);
	int err = split_settings(text, &settings, why);

	*config = (struct device_config){ 0 };
	remark->text[0] = '\0';
	if (!err)
		err = apply_settings(&settings, config, remark, why);
	free(text);
	return err;
}

static bool name_taken(const struct device_config *configs, unsigned int count, const char *name)
{
	for (unsigned int i = 0; i < count; i++)
		if (!strcmp(configs[i].nic.name, name))
			return true;
	return false;
}

int spec_complete(struct device_config *configs, unsigned int count, struct refusal *why)
{
	for (unsigned int i = 0; i < count; i++) {
		struct nic_config *nic = &configs[i].nic;

		for (unsigned int number = 0; !nic->name[0]; number++) {
			char name[NIC_NAME_SIZE];

			snprintf(name, sizeof(name), "%s_%u", nic->model.vendor, number);
			if (!name_taken(configs, count, name))
				memcpy(nic->name, name, sizeof(name));
		}
		if (name_taken(configs, i, nic->name))
			return refuse(why, "duplicate-nic-name", EINVAL,
				      "two NICs have the name %s", nic->name);
		for (unsigned int j = 0; j < i && !gid_is_zero(&configs[i].link.addr); j++)
			if (gid_equal(&configs[j].link.addr, &configs[i].link.addr))
				return refuse(why, "duplicate-nic-address", EINVAL,
					      "%s and %s have the same addr, %s",
					      configs[j].nic.name, nic->name,
					      gid_format(&configs[i].link.addr).text);
	}
	return 0;
}
