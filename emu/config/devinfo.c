/*
 * Reads a saved `ibv_devinfo -v`. Pasting loses indentation and line ends, and adds prompts, quote
 * marks and time stamps, so only `name: value` is relied on, wherever it stands.
 */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "emu/config/keys.h"
#include "emu/config/spec.h"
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

/* Moves to the next device that has limits. Text before the first hca_id is one with no name. */
static bool next_section(struct section *section, const char *text_end)
{
	while (section->end < text_end) {
		const char *next = find_value(section->end, text_end, "hca_id");

		section->start = section->end;
		section->end = next ? next : text_end;
		strcpy(section->hca, "the device");
		if (section->start != section->text)
			memcpy(section->hca, word_at(section->start).text, sizeof(section->hca));
		if (has_limits(section)) {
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
		return refuse(
			why, "like-no-limits", EINVAL,
			"no limits were found; save the output of `ibv_devinfo -v`, with the -v");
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

static int take_limits(const struct section *section, struct device_config *config,
		       struct refusal *remark, struct refusal *why)
{
	const char *first_missing = NULL;
	unsigned int missing = 0;

	for (const struct key *key = config_keys; key->name; key++) {
		const char *value;

		if (!(key->flags & KEY_DEVINFO))
			continue;
		value = section_value(section, key->name);
		if (value && key_set(key, config, word_at(value).text, why))
			return refuse_line(section, value, why);
		if (value || key->flags & KEY_OPTIONAL)
			continue;
		if (!missing)
			first_missing = key->name;
		missing++;
	}
	if (missing)
		refusal_append(remark,
			       "%sthe file lacks %u of the limits, first %s, so those are the %s's",
			       *remark->text ? "; " : "", missing, first_missing,
			       config->nic.model.title);
	return 0;
}

static const char *describe_vendor(const struct section *section)
{
	if (section->row)
		return "is of another vendor";
	return section_value(section, "vendor_id") ? "is of a vendor with no engine" :
						     "has no vendor_id";
}

int devinfo_parse(const char *text, const char *hca, const char *model,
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
			       *remark->text ? "; " : "", section.hca, count);
	err = take_limits(&section, config, remark, why);
	config->nic.model.title = "the like= device";
	return err;
}
