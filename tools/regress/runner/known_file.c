/* Reads rows of a target, a pattern of cases and a reason, each followed by "key: value" lines. */
#include <errno.h>
#include <stdlib.h>

#include "tools/regress/runner/regress.h"
#include "util/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BLANKS " \t"

char *read_trimmed(FILE *file, char **buffer, size_t *size)
{
	if (getline(buffer, size, file) < 0)
		return NULL;
	return text_trim(*buffer +
			 (starts_with(*buffer, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
}

static void add_row(struct known *known, const char *path, unsigned int number, char *line)
{
	char *rest, *target = strtok_r(line, BLANKS, &rest), *cases = strtok_r(NULL, BLANKS, &rest);

	if (!cases || *cases == '#')
		usage_error(
			"%s:%u: expected a model or device, then a pattern of cases, as in '* %s'",
			path, number, target);
	known->rows = xreallocarray(known->rows, known->count + 1, sizeof(*known->rows));
	known->rows[known->count++] = (struct known_row){
		.target = xasprintf("%s", target),
		.cases = xasprintf("%s", cases),
		.reason = xasprintf("%s", *rest ? rest + strspn(rest, BLANKS "#") : "known"),
		.path = path,
		.line = number,
	};
}

/* A reason that was copied from a run may name two failures. */
static void add_patterns(struct patterns *patterns, const char *text)
{
	const char *joint = strstr(text, FAILURE_JOINT);

	patterns->texts = xreallocarray(patterns->texts, patterns->count + 2, sizeof(char *));
	patterns->texts[patterns->count++] =
		xasprintf("%.*s", (int)(joint ? (size_t)(joint - text) : strlen(text)), text);
	if (joint)
		patterns->texts[patterns->count++] = xasprintf("%s", joint + strlen(FAILURE_JOINT));
}

static void add_releases(struct change *change, const char *path, unsigned int number, char *words)
{
	for (char *word; (word = strsep(&words, BLANKS ","));)
		if (*word && !change_add(change, word))
			usage_error("%s:%u: '%s' is no release, as 47 and 46.1 are", path, number,
				    word);
}

static void add_property(struct known_row *row, unsigned int number, char *line)
{
	const char *key = strsep(&line, ":");
	char *value = text_trim(line);

	if (strstr(value, NO_BREAK_SPACE))
		usage_error("%s:%u: it has a no-break space, which matches nothing", row->path,
			    number);
	if (!*value)
		usage_error("%s:%u: '%s:' needs a value", row->path, number, key);
	if (!strcmp(key, "fails"))
		add_patterns(&row->fails, value);
	else if (!strcmp(key, "skips"))
		add_patterns(&row->skips, value);
	else if (!strcmp(key, "since"))
		add_releases(&row->since, row->path, number, value);
	else if (!strcmp(key, "before"))
		add_releases(&row->before, row->path, number, value);
	else
		usage_error("%s:%u: '%s:' is none of fails:, skips:, since: and before:", row->path,
			    number, key);
}

/* A target may have a colon too, but only in the value of a key of --nic. */
static bool is_property(const char *line)
{
	return line[strcspn(line, ":=[" BLANKS)] == ':';
}

void known_read(struct known *known, const char *path)
{
	FILE *file = fopen(path, "re");
	char *buffer = NULL, *line;
	size_t size = 0, first = known->count;

	for (unsigned int number = 1; file && (line = read_trimmed(file, &buffer, &size));
	     number++) {
		if (strchr(line, '\r'))
			usage_error("%s:%u: lines must end with LF or CRLF, not with CR alone",
				    path, number);
		if (!*line || *line == '#')
			continue;
		if (!is_property(line))
			add_row(known, path, number, line);
		else if (known->count > first)
			add_property(&known->rows[known->count - 1], number, line);
		else
			usage_error("%s:%u: this belongs below a line with a model and cases", path,
				    number);
	}
	if (!file || ferror(file))
		usage_error("--known %s: %s", path, strerror(errno));
	free(buffer);
	fclose(file);
}
