/* Holds each result against the known failures and the expected skips. */
#include <fnmatch.h>
#include <stdlib.h>

#include "tools/regress/runner/regress.h"

#define FOR_EACH_ROW(row, known) \
	for (struct known_row *row = (known)->rows; row < (known)->rows + (known)->count; row++)

bool case_matches(const char *pattern, const char *name)
{
	char *group =
		xasprintf("%s%s*", pattern, *pattern && strchr(pattern, 0)[-1] == '/' ? "" : "/");
	bool matches = !fnmatch(pattern, name, FNM_EXTMATCH) || !fnmatch(group, name, FNM_EXTMATCH);

	free(group);
	return matches;
}

static bool target_matches(const char *pattern, const struct target *target)
{
	return !fnmatch(pattern, target->label, FNM_EXTMATCH) ||
	       (target->model && !fnmatch(pattern, target->model->name, FNM_EXTMATCH));
}

static bool row_covers(const struct known *known, const struct known_row *row,
		       const struct target *target, const char *name)
{
	bool has_begun = !row->since.count || release_has(known->release, &row->since);
	bool has_ended = row->before.count && release_has(known->release, &row->before);

	return has_begun && !has_ended && target_matches(row->target, target) &&
	       case_matches(row->cases, name);
}

/* Only * is special, since the brackets of a pasted line would match almost any text. */
static bool text_holds(const char *text, const char *pattern)
{
	while (text && *pattern) {
		size_t length = strcspn(pattern, "*");

		text = memmem(text, strlen(text), pattern, length);
		text = text ? text + length : NULL;
		pattern += length + (pattern[length] == '*');
	}
	return text;
}

static bool any_holds(const struct patterns *patterns, const char *text)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (text_holds(text, patterns->texts[i]))
			return true;
	return false;
}

static bool is_of_failures(const struct known_row *row)
{
	return row->fails.count || !row->skips.count;
}

static bool row_excuses(const struct known_row *row, const struct failure *failure)
{
	if (row->fails.count)
		return any_holds(&row->fails, failure->text);
	return failure->kind == FAILURE_FINDING || failure->kind == FAILURE_CHECK;
}

/* What a real device has is not known. */
static bool may_skip(const struct known *known, const struct result *result)
{
	FOR_EACH_ROW(row, known)
	if (any_holds(&row->skips, result->skip_reason) &&
	    row_covers(known, row, result->target, result->name))
		return true;
	return !result->target->model || known->allows_any_skip;
}

/* Results come target by target. */
static void note_target(struct known_row *row, const struct target *target)
{
	char *old = row->ran_on;

	if (row->last_target == target)
		return;
	row->last_target = target;
	row->ran_on = xasprintf("%s%s%s", old ?: "", old ? ", " : "", target->label);
	free(old);
}

static void apply_row(struct known_row *row, struct result *result)
{
	bool is_used = false;

	note_target(row, result->target);
	for (size_t i = 0; i < result->failure_count; i++) {
		if (row_excuses(row, &result->failures[i]))
			is_used = result->failures[i].excused = true;
	}
	row->excused += is_used;
	if (is_used && !result->excuse)
		result->excuse = row->reason;
}

void known_apply(struct known *known, struct result *result)
{
	bool is_excused = true;

	if (result->skip_reason && !may_skip(known, result))
		result_fail(result,
			    xasprintf("skipped, which is not expected: %s", result->skip_reason),
			    FAILURE_ABORT);
	if (result->verdict == VERDICT_SKIPPED)
		return;
	FOR_EACH_ROW(row, known)
	if (is_of_failures(row) && row_covers(known, row, result->target, result->name))
		apply_row(row, result);
	for (size_t i = 0; i < result->failure_count; i++)
		is_excused &= result->failures[i].excused;
	if (result->verdict == VERDICT_FAILED && is_excused)
		result->verdict = VERDICT_KNOWN;
}

void known_leave_out(struct known *known, const struct target *target, const char *name)
{
	FOR_EACH_ROW(row, known)
	row->has_cases_left_out |= row_covers(known, row, target, name);
}

void known_print(const struct known *known, bool is_whole_run)
{
	FOR_EACH_ROW(row, known)
	{
		if (row->excused)
			printf("# known, in %u case%s: %s\n", row->excused,
			       row->excused == 1 ? "" : "s", row->reason);
		if (row->excused && !row->fails.count)
			print_comment("line %u of %s has no 'fails:', so it may hide a new failure",
				      row->line, row->path);
		if (!row->excused && row->ran_on && !row->has_cases_left_out && is_whole_run)
			print_comment("no longer failing: %s %s (line %u of %s), on %s",
				      row->target, row->cases, row->line, row->path, row->ran_on);
	}
}
