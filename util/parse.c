#include "util/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct word *find_word(const struct word *words, const char *name)
{
	while (words->name && strcasecmp(words->name, name) != 0)
		words++;
	return words->name ? words : NULL;
}

bool parse_quantity(const char *text, const struct word *units, uint64_t *quantity)
{
	bool hex = !strncasecmp(text, "0x", 2), has_fraction;
	const struct word *unit;
	double fraction = 0;
	uint64_t whole;
	char *end;

	if (!isdigit((unsigned char)text[text[0] == '.']))
		return false;
	errno = 0;
	whole = strtoull(text, &end, hex ? 16 : 10);
	has_fraction = !hex && *end == '.';
	if (has_fraction)
		for (double place = 0.1; isdigit((unsigned char)*++end); place /= 10)
			fraction += place * (*end - '0');
	unit = find_word(units, end);
	/* Without a unit, "1.024" is more likely a thousand and twenty-four than a fraction. */
	if (errno || !unit || (has_fraction && unit->value == 1))
		return false;
	if (__builtin_mul_overflow(whole, unit->value, quantity))
		return false;
	return !__builtin_add_overflow(*quantity, (uint64_t)(fraction * (double)unit->value + 0.5),
				       quantity);
}

bool parse_number(const char *text, uint64_t *value)
{
	static const struct word none[] = { { "", 1 }, { 0 } };

	return parse_quantity(text, none, value);
}

bool parse_size(const char *text, uint64_t *bytes)
{
	/* clang-format off */
	static const struct word units[] = {
		{ "", 1 },
		{ "K", KiB }, { "KB", KiB }, { "KiB", KiB },
		{ "M", MiB }, { "MB", MiB }, { "MiB", MiB },
		{ "G", GiB }, { "GB", GiB }, { "GiB", GiB },
		{ "T", KiB * GiB }, { "TB", KiB * GiB }, { "TiB", KiB * GiB },
		{ 0 },
	};
	/* clang-format on */

	/* A size is exact, so it has no fraction. */
	return !strchr(text, '.') && parse_quantity(text, units, bytes);
}

struct size_text format_size(uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct size_text size;
	size_t unit = 0;

	for (; bytes && bytes % KiB == 0; unit++)
		bytes /= KiB;
	snprintf(size.text, sizeof(size.text), "%" PRIu64 " %s", bytes, units[unit]);
	return size;
}
