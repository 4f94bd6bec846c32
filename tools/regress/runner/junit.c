/* Results as JUnit XML, with a test suite for each target. */
#include <stdlib.h>
#include <string.h>

#include "emu/control/control.h"
#include "tools/regress/runner/regress.h"

/* In UTF-8. Beside surrogates, which are not UTF-8, XML forbids these two and most controls. */
static bool starts_with_noncharacter(const char *text)
{
	return !strncmp(text, "\xef\xbf\xbe", 3) || !strncmp(text, "\xef\xbf\xbf", 3);
}

/* `escaped` lists what a parser would not give back as it is. What XML cannot hold becomes '?'. */
static void put_escaped(FILE *file, const char *text, const char *escaped)
{
	json_t *valid = json_text(text);

	for (const char *at = json_string_value(valid); *at; at++) {
		if (strchr(escaped, *at)) {
			fprintf(file, "&#%d;", *at);
		} else if (starts_with_noncharacter(at)) {
			fputc('?', file);
			at += 2;
		} else {
			fputc((unsigned char)*at < ' ' && !strchr("\n\t", *at) ? '?' : *at, file);
		}
	}
	json_decref(valid);
}

static void put_text(FILE *file, const char *text)
{
	put_escaped(file, text, "&<>\r");
}

static void put_attribute(FILE *file, const char *name, const char *value)
{
	fprintf(file, " %s=\"", name);
	put_escaped(file, value, "&<>\"\r\n\t");
	fputc('"', file);
}

static void put_failure(FILE *file, const struct regress_options *options,
			const struct result *result)
{
	char *rerun = rerun_command(options, result), *reason = result_reason(result);

	fputs("<failure", file);
	put_attribute(file, "message", reason);
	fputc('>', file);
	put_text(file, result->output);
	fputs("rerun: ", file);
	put_text(file, rerun);
	fputs("</failure>", file);
	free(reason);
	free(rerun);
}

static void put_case(FILE *file, const struct regress_options *options, const struct result *result)
{
	fputs("    <testcase", file);
	put_attribute(file, "classname", result->target->label);
	put_attribute(file, "name", result->name);
	fprintf(file, " time=\"%.3f\">", (double)result->duration / SEC);
	if (result->verdict == VERDICT_FAILED) {
		put_failure(file, options, result);
	} else if (result->verdict != VERDICT_PASSED) {
		fputs(result->excuse ? "<skipped type=\"known failure\"" : "<skipped", file);
		put_attribute(file, "message", result->excuse ?: result->skip_reason);
		fputs("/>", file);
	}
	fputs("</testcase>\n", file);
}

void junit_write(FILE *file, const struct regress_options *options, const struct result *results,
		 size_t count)
{
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n", file);
	for (size_t first = 0, end; first < count; first = end) {
		size_t counts[VERDICT_COUNT] = {};

		for (end = first; end < count && results[end].target == results[first].target;
		     end++)
			counts[results[end].verdict]++;
		fputs("  <testsuite", file);
		put_attribute(file, "name", results[first].target->label);
		fprintf(file, " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\">\n",
			end - first, counts[VERDICT_FAILED],
			counts[VERDICT_SKIPPED] + counts[VERDICT_KNOWN]);
		for (size_t i = first; i < end; i++)
			put_case(file, options, &results[i]);
		fputs("  </testsuite>\n", file);
	}
	fputs("</testsuites>\n", file);
}
