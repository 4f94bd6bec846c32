#include "emu/config/nic_values.h"

#include <ctype.h>
#include <stdio.h>

#include "emu/config/drivers.h"
#include "verbs/device.h"
#include "verbs/mem/phys.h"

bool parse_nic_name(const struct key *key, const char *value, void *field)
{
	if (!isalnum((uint8_t)value[0]) || strlen(value) >= key->size)
		return false;
	for (const char *at = value; *at; at++)
		if (!isalnum((uint8_t)*at) && !strchr("_-.", *at))
			return false;
	snprintf(field, key->size, "%s", value);
	return true;
}

/* A name that starts with a digit is more likely a mistyped address. */
static bool is_interface_name(const char *text)
{
	return isalpha((uint8_t)text[0]) && strlen(text) < IF_NAMESIZE && !strpbrk(text, ":/% \t");
}

bool parse_address(const struct key *key, const char *value, void *field)
{
	struct link_config *link = field;
	struct gid *addr = &link->addr, any;

	memset(link->interface, 0, sizeof(link->interface));
	if (is_interface_name(value)) {
		*addr = (struct gid){};
		memcpy(link->interface, value, strlen(value));
		return true;
	}
	gid_parse("0.0.0.0", &any);
	if (!gid_parse(value, addr))
		return false;
	return !gid_is_zero(addr) && !gid_equal(addr, &any) && !gid_is_multicast(addr);
}

bool parse_net(const struct key *key, const char *value, void *field)
{
	struct link_config *link = field;
	const char *slash = strchr(value, '/');
	char text[INET6_ADDRSTRLEN] = "";
	struct gid *addr = &link->addr;
	uint64_t length;

	if (!slash || (size_t)(slash - value) >= sizeof(text))
		return false;
	memcpy(text, value, slash - value);
	if (!gid_parse(text, addr) || !parse_number(slash + 1, &length) ||
	    length > (gid_is_ipv4(addr) ? 32 : 128))
		return false;
	link->kind = LINK_NET;
	link->prefix_length = length;
	return gid_is_unicast(addr) && !gid_is_loopback(addr) && !gid_is_link_local(addr);
}

bool parse_power_of_two(const struct key *key, const char *value, void *field)
{
	uint64_t number;

	return parse_size(value, &number) && is_pow2(number) && key_store(key, number, field);
}

bool parse_is_off(const struct key *key, const char *value, void *field)
{
	bool *off = field;

	*off = !strcmp(value, "off");
	return *off || !strcmp(value, "on");
}

static bool parse_page_size(const char *text, uint64_t *size)
{
	return parse_size(text, size) && is_pow2(*size) && *size >= HOST_PAGE;
}

bool parse_page_sizes(const struct key *key, const char *value, void *field)
{
	uint64_t *bitmap = field, size;

	if (!strncasecmp(value, "0x", 2) && parse_number(value, bitmap))
		return *bitmap && *bitmap % HOST_PAGE == 0;
	*bitmap = 0;
	for (char *rest = strdupa(value); rest; *bitmap |= size)
		if (!parse_page_size(strsep(&rest, ":"), &size))
			return false;
	return true;
}

bool parse_pages(const struct key *key, const char *value, void *field)
{
	static const struct word layouts[] = {
		{ "scattered", PAGES_SCATTERED },
		{ "contiguous", PAGES_CONTIGUOUS },
		{ "random", PAGES_RANDOM },
		{ 0 },
	};
	const struct word *layout = find_word(layouts, value);
	struct memory_config *memory = field;
	uint64_t size;

	if (layout) {
		memory->pages = layout->value;
		return true;
	}
	if (!parse_page_size(value, &size) || size > GiB)
		return false;
	memory->pages = size == HOST_PAGE ? PAGES_SCATTERED : PAGES_BLOCKS;
	memory->block_size = size;
	return true;
}

bool parse_memlock(const struct key *key, const char *value, void *field)
{
	struct memory_config *memory = field;

	memory->memlock = strcmp(value, "rlimit") ? MEMLOCK_SIZE : MEMLOCK_RLIMIT;
	return memory->memlock == MEMLOCK_RLIMIT || parse_size(value, &memory->memlock_size);
}

bool parse_page_list(const struct key *key, const char *value, void *field)
{
	const struct driver_limits *driver = driver_limits;
	struct device_config *config = field;
	struct model *model = &config->nic.model;
	uint64_t pages;

	while (driver->name && strcmp(driver->name, value) != 0)
		driver++;
	if (driver->name) {
		pages = driver->page_list;
		config->memory.max_map_per_fmr = driver->max_map_per_fmr;
	} else if (!parse_number(value, &pages) || pages > UINT32_MAX) {
		return false;
	}
	model->page_list = pages;
	config->memory.has_page_list = true;
	if (!driver->gaps)
		model->features &= ~FEATURE_SG_GAPS;
	if (pages)
		model->features |= FEATURE_FAST_REG;
	else
		model->features &= ~FEATURE_FAST_REG;
	return true;
}
