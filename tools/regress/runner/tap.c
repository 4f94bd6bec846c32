/* Results as TAP on standard output. A terminal gets progress and the summary instead. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tools/regress/protocol.h"
#include "tools/regress/runner/regress.h"

#define MAX_DETAIL_LINES 48
#define MAX_BRIEF_FAILURES 20
#define CLEAR_LINE "\r\033[K"
#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=,./:"

static void print_argument(FILE *out, const char *option, const char *value)
{
	bool quoted = value[strspn(value, SHELL_SAFE)];

	fprintf(out, " %s %s", option, quoted ? "'" : "");
	for (; *value; value++) {
		if (*value == '\'')
			fputs("'\\''", out);
		else
			fputc(*value, out);
	}
	fputs(quoted ? "'" : "", out);
}

char *rerun_command(const struct regress_options *options, const struct result *result)
{
	char *command;
	size_t size;
	FILE *out = open_memstream(&command, &size);

	fputs("rnicemu regress", out);
	print_argument(out, result->target->model ? "--nic" : "--device", result->target->label);
	if (options->kernel)
		print_argument(out, "--kernel", options->kernel);
	if (options->modules)
		print_argument(out, "--modules", options->modules);
	if (options->lib_dir)
		print_argument(out, "--lib-dir", options->lib_dir);
	for (const char **path = options->known_paths; *path; path++)
		print_argument(out, "--known", *path);
	print_argument(out, "--filter", result->name);
	fclose(out);
	return command;
}

/* In a test line, a # starts a directive. */
static void print_escaped(const char *text)
{
	for (; *text; text++) {
		if (*text == '#' || *text == '\\')
			putchar('\\');
		putchar(*text == '\n' ? ' ' : *text);
	}
}

static void print_observations(const char *output)
{
	for (char *line; (line = next_tagged(&output, TAG_OBSERVED)); free(line))
		printf("# " TAG_OBSERVED "%s\n", line);
}

/* The provider's and the emulator's lines, as comments. */
static void print_details(const char *text, unsigned int most)
{
	for (char *line; most && (line = next_tagged(&text, "")); free(line))
		if (!starts_with(line, TAG_OBSERVED) && !starts_with(line, TAG_FAILED))
			printf("# %s\n", --most ? line : "...");
}

void print_comment(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		die("out of memory");
	va_end(args);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		printf("# %s\n", line);
	free(text);
}

static void print_test(const struct report *report, const struct result *result)
{
	bool failed = result->verdict == VERDICT_FAILED || result->verdict == VERDICT_KNOWN;

	printf("%s %zu - ", failed ? "not ok" : "ok", report->done);
	print_escaped(result->target->label);
	printf(" %s", result->name);
	if (result->verdict == VERDICT_SKIPPED)
		printf(" # SKIP %s", result->skip_reason);
	if (result->verdict == VERDICT_KNOWN)
		printf(" # TODO %s", result->excuse);
	putchar('\n');
	print_observations(result->output);
	if (failed) {
		char *reason = result_reason(result);

		printf("# " TAG_FAILED "%s\n", reason);
		free(reason);
	}
	if (result->verdict == VERDICT_FAILED)
		print_details(result_details(result), MAX_DETAIL_LINES);
}

void tap_result(struct report *report, const struct result *result)
{
	bool is_first_failure =
		result->verdict == VERDICT_FAILED && !report->counts[VERDICT_FAILED];

	report->done++;
	report->counts[result->verdict]++;
	if (report->progress)
		fputs(CLEAR_LINE, stderr);
	if (!report->is_brief || is_first_failure || report->total == 1)
		print_test(report, result);
	fflush(stdout);
	if (report->progress)
		fprintf(stderr, "%zu of %zu cases, %zu failed", report->done, report->total,
			report->counts[VERDICT_FAILED]);
}

static void print_failure(const struct regress_options *options, const struct result *result)
{
	char *reason = result_reason(result), *rerun = rerun_command(options, result);

	print_comment("FAILED %s %s: %s", result->target->label, result->name, reason);
	print_comment("rerun: %s", rerun);
	free(reason);
	free(rerun);
}

static void print_failures(const struct report *report, const struct result *results)
{
	size_t left = report->counts[VERDICT_FAILED];

	if (report->is_brief && left > MAX_BRIEF_FAILURES) {
		left = MAX_BRIEF_FAILURES;
		printf("# the first %zu failures follow; a file or a pipe gets them all\n", left);
	}
	for (const struct result *result = results; left; result++) {
		if (result->verdict == VERDICT_FAILED) {
			print_failure(report->options, result);
			left--;
		}
	}
}

int tap_finish(const struct report *report, const struct known *known, const struct result *results,
	       uint64_t duration)
{
	const size_t *counts = report->counts;
	bool nothing_ran = counts[VERDICT_SKIPPED] == report->done;

	if (report->progress)
		fputs(CLEAR_LINE, stderr);
	if (!report->is_brief)
		printf("1..%zu\n", report->done);
	known_print(known, report->done == report->total);
	printf("# %zu passed, %zu failed, %zu known failures, %zu skipped, in %.1f s\n",
	       counts[VERDICT_PASSED], counts[VERDICT_FAILED], counts[VERDICT_KNOWN],
	       counts[VERDICT_SKIPPED], (double)duration / SEC);
	print_failures(report, results);
	if (nothing_ran)
		printf("# FAILED: every case was skipped, so nothing was tested\n");
	return counts[VERDICT_FAILED] || nothing_ran ? EXIT_FAILURE : EXIT_SUCCESS;
}
