/*
 * Reads a saved `ibv_devinfo`. Pasting loses indentation and line ends, and adds prompts, quote
 * marks and time stamps, so only `name: value` is relied on, wherever it stands.
 */
#include "emu/config/devinfo.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "emu/config/bounds.h"
#include "util/text.h"

#define DEFAULT_ENGINE "mlx5"
#define NO_BREAK_SPACE "\xc2\xa0"

/* The part of the text that describes one device. */
struct section {
	const char *text; /* the whole */
	const char *start, *end;
	char hca[NIC_NAME_SIZE];
	const struct model *row; /* the closest, or NULL if its vendor has no engine */
};

static const char *skip_blanks(const char *at)
{
	return at + strspn(at, " \t" NO_BREAK_SPACE);
}

/*
 * The first value of `name`, or NULL. Later ones belong to another port, or like the second
 * max_sge to tag matching.
 */
static const char *find_value(const char *start, const char *end, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = start; (at = memmem(at, end - at, name, length)); at += length) {
		const char *colon = skip_blanks(at + length);

		if (*colon == ':' && (at == start || (!isalnum((uint8_t)at[-1]) && at[-1] != '_')))
			return skip_blanks(colon + 1);
	}
	return NULL;
}

struct token {
	char text[NIC_NAME_SIZE];
};

/* A number that was typed in groups, "262 144", stays whole and so gets refused. */
static struct token word_at(const char *value)
{
	static const char ends[] = " \t\r\n" NO_BREAK_SPACE;
	const char *end = value + strcspn(value, ends), *next = skip_blanks(end);
	struct token word;

	if (isdigit((uint8_t)*next))
		end = next + strcspn(next, ends);
	snprintf(word.text, sizeof(word.text), "%.*s", (int)(end - value), value);
	return word;
}

static const char *section_value(const struct section *section, const char *name)
{
	return find_value(section->start, section->end, name);
}

static uint64_t section_id(const struct section *section, const char *name)
{
	const char *value = section_value(section, name);
	uint64_t id;

	return value && parse_number(word_at(value).text, &id) ? id : 0;
}

/* A chip that is not in the table gets the newest row of its vendor that came before it. */
static const struct model *closest_row(const struct section *section)
{
	uint64_t vendor = section_id(section, "vendor_id");
	uint64_t part = section_id(section, "vendor_part_id");
	const struct model *best = NULL;

	for (size_t i = 0; i < model_count(); i++) {
		const struct model *row = model_at(i);

		if (row->vendor_id != vendor && row->pci_vendor != vendor)
			continue;
		if (!best || row->vendor_part_id <= part)
			best = row;
	}
	return best;
}

static bool has_limits(const struct section *section)
{
	for (const struct key *key = config_keys; key->name; key++) {
		bool is_limit = key->flags & KEY_DEVINFO && key->flags & KEY_LIMIT;

		if (is_limit && section_value(section, key->name))
			return true;
	}
	return false;
}

/* Without -v, a listing still names the part and the MTU. */
static bool describes_device(const struct section *section)
{
	return has_limits(section) || section_value(section, "vendor_part_id");
}

/* Moves to the next device. Text before the first hca_id is one with no name. */
static bool next_section(struct section *section, const char *text_end)
{
	while (section->end < text_end) {
		const char *next = find_value(section->end, text_end, "hca_id");

		section->start = section->end;
		section->end = next ? next : text_end;
		strcpy(section->hca, "the device");
		if (section->start != section->text)
			memcpy(section->hca, word_at(section->start).text, sizeof(section->hca));
		if (describes_device(section)) {
			section->row = closest_row(section);
			return true;
		}
	}
	return false;
}

static bool has_engine_of(const struct section *section, const struct model *row)
{
	return section->row && !strcmp(section->row->vendor, row->vendor);
}

/* Returns how many devices there are. */
static int choose_section(const char *text, const char *hca, const struct model *asked,
			  struct section *chosen, struct refusal *why)
{
	struct section section = { .text = text, .end = text };
	const char *end = text + strlen(text);
	char names[160] = "";
	int count = 0, best = 0;

	for (; next_section(&section, end); count++) {
		int score = hca ? !strcmp(section.hca, hca) :
				  1 + (asked && has_engine_of(&section, asked));

		if (score > best) {
			best = score;
			*chosen = section;
		}
		text_append(names, sizeof(names), "%s%s", count ? ", " : "", section.hca);
	}
	if (!count)
		return refuse(why, "like-no-device", EINVAL,
			      "no device was found; save the output of `ibv_devinfo -v`");
	if (!best)
		return refuse(why, "like-no-such-device", EINVAL,
			      "there is no device '%.64s', only %s", hca, names);
	return count;
}

static int refuse_line(const struct section *section, const char *value, struct refusal *why)
{
	unsigned int line = 1;

	for (const char *at = section->text; at < value; at++)
		line += *at == '\n';
	return refusal_prefix(why, "line %u: ", line);
}

static const char *separator(const char *text, const char *between)
{
	return *text ? between : "";
}

static int list_value(const struct key *key, const char *word, struct devinfo *devinfo,
		      struct device_config *config, struct refusal *why)
{
	uint64_t value;

	/* The key's own parser words the refusal of what is no number. */
	if (!(key->flags & KEY_LIMIT) || !parse_size(word, &value))
		return key_set(key, config, word, why);
	assert(devinfo->count < MAX_LISTED_LIMITS);
	devinfo->limits[devinfo->count++] = (struct listed_limit){ .key = key, .value = value };
	return 0;
}

static int list_values(const struct section *section, struct devinfo *devinfo,
		       struct device_config *config, struct refusal *remark, struct refusal *why)
{
	const char *first_missing = NULL, *title = config->nic.model.title;
	unsigned int missing = 0;

	for (const struct key *key = config_keys; key->name; key++) {
		const char *value;

		if (!(key->flags & KEY_DEVINFO))
			continue;
		value = section_value(section, key->name);
		if (value && list_value(key, word_at(value).text, devinfo, config, why))
			return refuse_line(section, value, why);
		if (value || key->flags & KEY_OPTIONAL)
			continue;
		if (!missing)
			first_missing = key->name;
		missing++;
	}
	if (!devinfo->count)
		refusal_append(remark, "%sthe file was made without -v, so the limits are the %s's",
			       separator(remark->text, "; "), title);
	else if (missing)
		refusal_append(remark,
			       "%sthe file lacks %u of the limits, first %s, so those are the %s's",
			       separator(remark->text, "; "), missing, first_missing, title);
	return 0;
}

/* Every model has these, whatever the file says. */
static void list_other_features(const struct section *section, struct devinfo *devinfo)
{
	static const struct {
		const char *name, *ours;
	} features[] = { { "link_layer", "Ethernet" }, { "atomic_cap", "ATOMIC_HCA" } };

	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		const char *value = section_value(section, features[i].name);

		if (value && strcmp(word_at(value).text, features[i].ours) != 0)
			text_append(devinfo->not_taken, sizeof(devinfo->not_taken),
				    "%s%s %.16s (it is %s)", separator(devinfo->not_taken, ", "),
				    features[i].name, word_at(value).text, features[i].ours);
	}
}

static const char *describe_vendor(const struct section *section)
{
	if (section->row)
		return "is of another vendor";
	return section_value(section, "vendor_id") ? "is of a vendor with no engine" :
						     "has no vendor_id";
}

int devinfo_parse(const char *text, const char *hca, const char *model, struct devinfo *devinfo,
		  struct device_config *config, struct refusal *remark, struct refusal *why)
{
	const struct model *row = model ? model_find(model) : NULL;
	struct section section = { text, text, text, "", NULL };
	int count = choose_section(text, hca, row, &section, why), err;

	if (count < 0)
		return count;
	if (!row)
		row = section.row ? section.row : model_find(DEFAULT_ENGINE);
	else if (!strcmp(model, row->vendor) && has_engine_of(&section, row))
		row = section.row;
	config->nic.model = *row;

	if (!has_engine_of(&section, row))
		refuse(remark, "like-other-vendor", 0, "%s %s, so its limits go on the %s engine",
		       section.hca, describe_vendor(&section), row->vendor);
	if (count > 1 && !hca)
		refusal_append(remark,
			       "%s%s was taken of the %d devices, and hca=NAME takes another",
			       separator(remark->text, "; "), section.hca, count);
	list_other_features(&section, devinfo);
	err = list_values(&section, devinfo, config, remark, why);
	if (devinfo->count)
		config->nic.model.title = "the like= device";
	return err;
}

/* The value that the model can have in place of the listed one. */
static uint64_t fit_limit(const struct listed_limit *limit, const struct device_config *config)
{
	const struct key *key = limit->key;
	const struct model *model = &config->nic.model;
	bool is_unreported = !limit->value && (key->min || key->flags & KEY_ZERO_UNREPORTED);
	bool lacks_gids =
		!strcmp(key->name, "gid_tbl_len") && limit->value < bounds_least_gids(model);

	if (is_unreported || lacks_gids)
		return key_get(key, config);
	return MIN(MAX(limit->value, key->min), bounds_most(key, model));
}

void devinfo_take_limits(struct devinfo *devinfo, struct device_config *config,
			 struct refusal *remark)
{
	for (unsigned int i = 0; i < devinfo->count; i++) {
		const struct listed_limit *limit = &devinfo->limits[i];
		uint64_t value = fit_limit(limit, config);

		if (limit->is_overridden)
			continue;
		key_store(limit->key, value, (char *)config + limit->key->offset);
		if (value != limit->value)
			text_append(devinfo->not_taken, sizeof(devinfo->not_taken),
				    "%s%s %" PRIu64 " (it is %" PRIu64 ")",
				    separator(devinfo->not_taken, ", "), limit->key->name,
				    limit->value, value);
	}
	if (*devinfo->not_taken)
		refusal_append(remark, "%snot taken: %s", separator(remark->text, "; "),
			       devinfo->not_taken);
}
