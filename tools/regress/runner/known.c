/* The known-failures file. Each line is a target, a pattern of cases, and the reason. */
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "tools/regress/runner/regress.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"

bool case_matches(const char *pattern, const char *name)
{
	char *group =
		xasprintf("%s%s*", pattern, *pattern && strchr(pattern, 0)[-1] == '/' ? "" : "/");
	bool matches = !fnmatch(pattern, name, FNM_EXTMATCH) || !fnmatch(group, name, FNM_EXTMATCH);

	free(group);
	return matches;
}

char *read_trimmed(FILE *file, char **buffer, size_t *size)
{
	ssize_t length = getline(buffer, size, file);
	char *line = *buffer;

	if (length < 0)
		return NULL;
	while (length && isspace((unsigned char)line[length - 1]))
		line[--length] = '\0';
	if (starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	return line + strspn(line, BLANKS);
}

static void add_row(struct known_failures *known, char *line, unsigned int number)
{
	char *rest, *target = strtok_r(line, BLANKS, &rest), *cases = strtok_r(NULL, BLANKS, &rest);

	if (!cases || *cases == '#')
		usage_error(
			"%s:%u: expected a model or device, then a pattern of cases, as in '* %s'",
			known->path, number, target);
	known->rows = xreallocarray(known->rows, known->count + 1, sizeof(*known->rows));
	known->rows[known->count++] = (struct known_failure){
		.target = xasprintf("%s", target),
		.cases = xasprintf("%s", cases),
		.reason = xasprintf("%s", *rest ? rest + strspn(rest, BLANKS "#") : "known"),
		.line = number,
	};
}

void known_read(struct known_failures *known, const char *path)
{
	FILE *file = fopen(path, "re");
	char *buffer = NULL, *line;
	size_t size = 0;

	known->path = path;
	for (unsigned int number = 1; file && (line = read_trimmed(file, &buffer, &size)); number++)
		if (*line && *line != '#')
			add_row(known, line, number);
	if (!file || ferror(file))
		usage_error("--known %s: %s", path, strerror(errno));
	free(buffer);
	fclose(file);
}

static bool target_matches(const char *pattern, const struct target *target)
{
	return !fnmatch(pattern, target->label, FNM_EXTMATCH) ||
	       (target->model && !fnmatch(pattern, target->model->name, FNM_EXTMATCH));
}

void known_apply(struct known_failures *known, struct result *result)
{
	bool failed = result->verdict == VERDICT_FAILED;

	for (struct known_failure *row = known->rows; row < known->rows + known->count; row++) {
		if (result->verdict == VERDICT_SKIPPED ||
		    !target_matches(row->target, result->target) ||
		    !case_matches(row->cases, result->name))
			continue;
		row->ran++;
		row->failed += failed;
		if (result->verdict == VERDICT_FAILED) {
			result->verdict = VERDICT_KNOWN;
			result->excuse = row->reason;
		}
	}
}

void known_print_stale(const struct known_failures *known)
{
	for (const struct known_failure *row = known->rows; row < known->rows + known->count; row++)
		if (row->ran && !row->failed)
			printf("# no longer failing: %s %s (line %u of the known failures)\n",
			       row->target, row->cases, row->line);
}
