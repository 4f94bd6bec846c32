#include "util/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns what follows the number, or NULL. */
static const char *leading_number(const char *text, uint64_t *value)
{
	char *end;

	if (!isdigit((unsigned char)text[0]))
		return NULL;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	return errno ? NULL : end;
}

bool parse_number(const char *text, uint64_t *value)
{
	const char *end = leading_number(text, value);

	return end && !*end;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const char units[] = "KMGT";
	const char *end = leading_number(text, bytes), *unit;

	if (!end || !*end)
		return end;
	unit = strchr(units, toupper((unsigned char)*end++));
	if (!unit || (*end && strcasecmp(end, "B") != 0 && strcasecmp(end, "iB") != 0))
		return false;
	return !__builtin_mul_overflow(*bytes, KiB << (10 * (unit - units)), bytes);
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
