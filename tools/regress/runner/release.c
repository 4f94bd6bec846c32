#include "tools/regress/runner/release.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool parse_release(const char *text, struct release *release)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	*release = (struct release){ .major = strtoul(text, &end, 10) };
	if (end[0] == '.' && isdigit((unsigned char)end[1]))
		release->minor = strtoul(end + 1, &end, 10);
	return !*end;
}

bool release_of_library(const char *path, struct release *release)
{
	const char *name = basename(path);
	int start = 0;

	sscanf(name, "libibverbs.so.1.%*[0-9].%n", &start);
	return start && parse_release(name + start, release);
}

bool change_add(struct change *change, const char *word)
{
	change->firsts = xreallocarray(change->firsts, change->count + 1, sizeof(*change->firsts));
	return parse_release(word, &change->firsts[change->count++]);
}

bool release_has(struct release release, const struct change *change)
{
	bool is_after_all = true;

	for (size_t i = 0; i < change->count; i++) {
		struct release first = change->firsts[i];

		if (release.major == first.major)
			return release.minor >= first.minor;
		is_after_all &= release.major > first.major;
	}
	return is_after_all;
}
