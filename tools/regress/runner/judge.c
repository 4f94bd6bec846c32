/* From what a case printed and how it ended to its verdict, and each way in which it failed. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "emu/notes.h"
#include "tools/regress/kernel/protocol.h"
#include "tools/regress/runner/regress.h"
#include "tools/vm/console.h"

#define EMULATOR_TAG "rnicemu: "
#define SUMMARY_TAG "SUMMARY: "
/* Before them, the log of a kernel has only the setting up of the case. */
#define LAST_KERNEL_LINES 40

char *next_tagged(const char **text, const char *tag)
{
	while (**text) {
		const char *line = *text, *end = strchrnul(line, '\n');

		*text = *end ? end + 1 : end;
		if (starts_with(line, tag))
			return xasprintf("%.*s", (int)(end - line - strlen(tag)),
					 line + strlen(tag));
	}
	return NULL;
}

static char *first_tagged(const char *text, const char *tag)
{
	return next_tagged(&text, tag);
}

void result_fail(struct result *result, char *text, enum failure_kind kind)
{
	result->failures = xreallocarray(result->failures, result->failure_count + 1,
					 sizeof(*result->failures));
	result->failures[result->failure_count++] = (struct failure){ .text = text, .kind = kind };
	result->verdict = VERDICT_FAILED;
}

static void take_line(struct result *result, const char *line)
{
	if (starts_with(line, TAG_FAILED))
		result_fail(result, xasprintf("%s", line + strlen(TAG_FAILED)), FAILURE_CHECK);
	else if (starts_with(line, EMULATOR_TAG) && strstr(line, FINDING_MARK))
		result_fail(result, xasprintf("%s", line + strlen(EMULATOR_TAG)), FAILURE_FINDING);
	else if (starts_with(line, TAG_KERNEL) && console_starts_bug(line + strlen(TAG_KERNEL)))
		result_fail(result, xasprintf("%s", line), FAILURE_REPORT);
	else if (strstr(line, ": runtime error: "))
		result_fail(result, xasprintf("%s", line), FAILURE_REPORT);
	/* Where UBSan has a summary, it only repeats that line. */
	else if (starts_with(line, SUMMARY_TAG) && !strstr(line, "undefined-behavior"))
		result_fail(result, xasprintf("%s", line + strlen(SUMMARY_TAG)), FAILURE_ABORT);
}

static bool is_final(const struct failure *failure)
{
	return failure->kind == FAILURE_CHECK || failure->kind == FAILURE_ABORT;
}

static void take_status(struct result *result, int status)
{
	bool explained = WEXITSTATUS(status) == EXIT_FINDINGS && result->failure_count;

	for (size_t i = 0; i < result->failure_count; i++)
		explained |= is_final(&result->failures[i]);
	if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGALRM || WTERMSIG(status) == SIGKILL))
		result_fail(result, xasprintf("hung"), FAILURE_ABORT);
	else if (WIFSIGNALED(status))
		result_fail(result, xasprintf("crashed: %s", strsignal(WTERMSIG(status))),
			    FAILURE_ABORT);
	else if (WEXITSTATUS(status) && !explained)
		result_fail(
			result,
			(result->failure_count ? NULL : first_tagged(result->output, EMULATOR_TAG)) ?:
				xasprintf("exited with %d", WEXITSTATUS(status)),
			true);
}

void judge(struct result *result, int status)
{
	const char *text = result->output;

	result->skip_reason = first_tagged(text, TAG_SKIPPED);
	if (!result->failure_count)
		result->verdict = result->skip_reason ? VERDICT_SKIPPED : VERDICT_PASSED;
	/* A listing that ends well is whole. Any report in it comes again in the cases. */
	if (!result->name && !status)
		return;
	for (char *line; (line = next_tagged(&text, "")); free(line))
		take_line(result, line);
	take_status(result, status);
}

/* In a case that failed in both known and new ways, the new ones are the news. */
static const struct failure *first_failure(const struct result *result, bool ends_case)
{
	for (size_t i = 0; i < result->failure_count; i++) {
		const struct failure *failure = &result->failures[i];

		if (is_final(failure) == ends_case &&
		    (!failure->excused || result->verdict == VERDICT_KNOWN))
			return failure;
	}
	return NULL;
}

char *result_reason(const struct result *result)
{
	const struct failure *end = first_failure(result, FAILURE_ABORT);
	const struct failure *before = first_failure(result, false);

	if (end && before)
		return xasprintf("%s" FAILURE_JOINT "%s", end->text, before->text);
	return xasprintf("%s", (end ?: before)->text);
}

static const char *last_lines(const char *text, unsigned int count)
{
	const char *at = text + strlen(text);

	while (at > text && (at[-1] != '\n' || count--))
		at--;
	return at;
}

const char *result_details(const struct result *result)
{
	const struct failure *first = first_failure(result, false);
	const char *output = result->output;
	const char *at = first ? strstr(output, first->text) : NULL;
	const char *newline = at ? memrchr(output, '\n', at - output) : NULL;

	if (!first && result->needs_kernel)
		return last_lines(output, LAST_KERNEL_LINES);
	return newline ? newline + 1 : output;
}

void result_free(struct result *result)
{
	for (size_t i = 0; i < result->failure_count; i++)
		free(result->failures[i].text);
	free(result->failures);
	free(result->name);
	free(result->nic_keys);
	free(result->skip_reason);
	free(result->output);
}
