/* Where two saved runs differ: a real device and its model, or two builds of a provider. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "tools/regress/protocol.h"
#include "tools/regress/runner/regress.h"

#define OBSERVED "# " TAG_OBSERVED

/* A run maps each target to its cases, and each case to its verdict followed by observations. */
static json_t *add_case(json_t *run, char *line)
{
	const char *verdict = line[0] == 'n'	      ? "failed" :
			      strstr(line, " # SKIP") ? "skipped" :
							"passed";
	char *label = strstr(line, " - "), *name;
	json_t *lines;

	if (!label)
		return NULL;
	label += strlen(" - ");
	*(strstr(label, " # ") ?: strchr(label, '\0')) = '\0';
	name = strrchr(label, ' ');
	if (!name)
		return NULL;
	*name++ = '\0';
	if (!json_object_get(run, label))
		json_object_set_new_nocheck(run, label, json_object());
	lines = json_pack("[s]", verdict);
	json_object_set_new_nocheck(json_object_get(run, label), name, lines);
	return lines;
}

static json_t *read_run(const char *path)
{
	FILE *file = fopen(path, "re");
	json_t *run = json_object(), *lines = NULL;
	char *buffer = NULL, *line;
	size_t size = 0;

	while (file && (line = read_trimmed(file, &buffer, &size))) {
		if (starts_with(line, "ok ") || starts_with(line, "not ok "))
			lines = add_case(run, line);
		else if (lines && starts_with(line, OBSERVED))
			json_array_append_new(lines, json_string_nocheck(line + strlen(OBSERVED)));
	}
	if (!file || ferror(file))
		usage_error("--compare %s: %s", path, strerror(errno));
	if (!json_object_size(run))
		usage_error("--compare %s: it holds no TAP output of rnicemu regress", path);
	free(buffer);
	fclose(file);
	return run;
}

static const char *line_at(const json_t *lines, size_t index)
{
	const char *line = json_string_value(json_array_get(lines, index));

	if (line)
		return line;
	return index ? "nothing" : "not run";
}

static bool compare_case(const char *title, const char *name, const json_t *first,
			 const json_t *second)
{
	size_t count = MAX(json_array_size(first), json_array_size(second));

	if (json_equal(first, second))
		return false;
	printf("%s %s\n", title, name);
	for (size_t i = 0; i < count; i++) {
		if (!strcmp(line_at(first, i), line_at(second, i)))
			continue;
		printf("  < %s\n  > %s\n", line_at(first, i), line_at(second, i));
		/* Observations mean little once the verdicts differ. */
		if (!i)
			break;
	}
	return true;
}

struct tally {
	size_t cases, different;
};

static void compare_target(const char *title, json_t *first, json_t *second, struct tally *tally)
{
	json_t *all = json_object(), *unused;
	const char *name;

	json_object_update(all, first);
	json_object_update(all, second);
	json_object_foreach(all, name, unused) {
		tally->cases++;
		tally->different += compare_case(title, name, json_object_get(first, name),
						 json_object_get(second, name));
	}
	json_decref(all);
}

int compare_runs(const char *first_path, const char *second_path)
{
	json_t *first = read_run(first_path), *second = read_run(second_path);
	/* A device and its model go by different names. */
	bool single = json_object_size(first) == 1 && json_object_size(second) == 1;
	struct tally tally = {};
	const char *label;
	json_t *cases;

	json_object_foreach(first, label, cases) {
		json_t *other = json_object_get(second, label);

		if (single)
			other = json_object_iter_value(json_object_iter(second));
		if (other)
			compare_target(label, cases, other, &tally);
		else
			printf("%s is only in %s\n", label, first_path);
	}
	json_object_foreach(second, label, cases)
		if (!single && !json_object_get(first, label))
			printf("%s is only in %s\n", label, second_path);
	json_decref(first);
	json_decref(second);
	if (!tally.cases)
		usage_error(
			"--compare: the runs have no model or device in common; run each on one");
	printf("%zu of %zu cases differ\n", tally.different, tally.cases);
	return tally.different ? EXIT_FAILURE : EXIT_SUCCESS;
}
