/* Numbers as people type them. Each parser takes the whole text or returns false. */
#pragma once

#include "util/refusal.h"

/* A list of them ends with a NULL name. */
struct word {
	const char *name;
	uint64_t value;
};

/* In either case. NULL if there is none. */
const struct word *find_word(const struct word *words, const char *name);

/* A number and then one of `units`, whose value multiplies it. Such a number may have a fraction.
 */
bool parse_quantity(const char *text, const struct word *units, uint64_t *quantity);
/* Decimal, or hexadecimal after 0x. */
bool parse_number(const char *text, uint64_t *value);
/* A number with an optional K, M, G or T, in either case, with or without iB or B. */
bool parse_size(const char *text, uint64_t *bytes);

struct size_text {
	char text[28];
};

/* In the largest unit that divides it: "2 MiB", "4097 bytes". */
struct size_text format_size(uint64_t bytes);
