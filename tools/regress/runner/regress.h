/* `rnicemu regress`: runs the suite's cases, each in a process of its own, and reports. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "hw/model.h"
#include "tools/cli/cli.h"

/* What `git bisect run` takes for "this revision cannot be tested". */
#define EXIT_UNTESTABLE 125

subcommand regress_main;

struct regress_options {
	const char *lib_dir;   /* or NULL */
	const char *suite;     /* the program's path */
	const char *sanitizer; /* the path of the runtime that the build needs, or NULL */
	const char *kernel, *modules, *guest_program; /* NULL without --kernel */
	unsigned int jobs, timeout;
	bool stop_early;
};

struct target {
	const char *label;	   /* the text after --nic, or the device's name */
	const struct model *model; /* NULL for a device */
	bool asked_for;		   /* rather than one of the default models */
};

enum verdict {
	VERDICT_PENDING,
	VERDICT_PASSED,
	VERDICT_SKIPPED,
	VERDICT_FAILED,
	VERDICT_KNOWN, /* failed, as the known-failures file says it does */
	VERDICT_COUNT,
};

/* A case goes on after a finding or a report of UBSan, so it can fail in several ways. */
struct failure {
	char *text; /* one line */
	bool ends_case, excused;
};

struct result {
	const struct target *target;
	char *name; /* NULL: not a case, but the listing of them */
	char *nic_keys;
	bool needs_kernel;	  /* a case of tools/regress/kernel/ */
	const char *kernel_words; /* for its command line, or NULL */
	enum verdict verdict;
	char *skip_reason;
	struct failure *failures;
	size_t failure_count;
	char *output;
	const char *excuse; /* of VERDICT_KNOWN */
	uint64_t duration;
};

static inline bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* execute.c */

/* Calls `done` for each result in order, until it returns false. */
void execute_all(const struct regress_options *options, struct result *results, size_t count,
		 bool (*done)(struct result *result, void *context), void *context);
/* Runs a program to its end, and returns all that it printed, to free. */
char *output_of(const char *const *argv);

/* kernel.c: as execute_all(), in guests that run options->kernel. */
void execute_in_guests(const struct regress_options *options, struct result *results, size_t count,
		       bool (*done)(struct result *result, void *context), void *context);

/* judge.c */

/* Sets the verdict, from the output and the wait status. */
void judge(struct result *result, int status);
/* Adds a failure, and takes over `text`. */
void result_fail(struct result *result, char *text, bool ends_case);
/* Of a case that failed: why, in one line, to free; and the output from the cause on. */
char *result_reason(const struct result *result);
const char *result_details(const struct result *result);
void result_free(struct result *result);
/* Finds the next line that starts with `tag`. Returns the rest of it, to free, or NULL. */
char *next_tagged(const char **text, const char *tag);

/* sanitizer.c: the path of the sanitizer's runtime that a build links, to free, or NULL. */
char *sanitizer_runtime(const char *lib_dir);

/* known.c */

struct known_failure {
	char *target, *cases, *reason;
	unsigned int line, ran, failed;
};

struct known_failures {
	const char *path;
	struct known_failure *rows;
	size_t count;
};

/* Whether a pattern names the case, or a group that it is in. */
bool case_matches(const char *pattern, const char *name);
/* Reads a line without its byte order mark and surrounding space. NULL at the end. */
char *read_trimmed(FILE *file, char **buffer, size_t *size);
void known_read(struct known_failures *known, const char *path);
/* Turns a listed failure into VERDICT_KNOWN. */
void known_apply(struct known_failures *known, struct result *result);
/* Points out the rows whose cases ran and did not fail. */
void known_print_stale(const struct known_failures *known);

/* tap.c and junit.c */

struct report {
	const struct regress_options *options;
	size_t total, done, counts[VERDICT_COUNT];
	bool progress; /* on standard error */
};

void tap_result(struct report *report, const struct result *result);
void tap_finish(struct report *report, uint64_t duration);
/* The command that runs this case alone, quoted for a shell. To free. */
char *rerun_command(const struct regress_options *options, const struct result *result);
void junit_write(FILE *file, const struct regress_options *options, const struct result *results,
		 size_t count);

/* compare.c: prints where two TAP files differ, and returns the exit status. */
int compare_runs(const char *first, const char *second);
