/* `rnicemu regress`: runs the suite's cases, each in a process of its own, and reports. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "hw/model.h"
#include "tools/cli/cli.h"
#include "tools/regress/runner/known.h"

/* What `git bisect run` takes for "this revision cannot be tested". */
#define EXIT_UNTESTABLE 125

subcommand regress_main;

struct regress_options {
	const char *lib_dir;   /* or NULL */
	const char *suite;     /* the program's path */
	const char *sanitizer; /* the path of the runtime that the build needs, or NULL */
	const char *kernel, *modules, *guest_program; /* NULL without --kernel */
	const char **known_paths;		      /* those of --known, and then NULL */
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
	VERDICT_KNOWN, /* failed, and only in known ways */
	VERDICT_COUNT,
};

/* A case goes on after the first two, so it can fail in several ways. */
enum failure_kind {
	FAILURE_FINDING, /* of --strict */
	FAILURE_REPORT,	 /* of UBSan, or of a bug in the kernel */
	FAILURE_CHECK,	 /* the case's own */
	FAILURE_ABORT,	 /* any other end, such as a crash, a hang or a skip that is not expected */
};

struct failure {
	char *text; /* one line */
	enum failure_kind kind;
	bool excused;
};

/* Between the failure that ended a case and the first one before it. */
#define FAILURE_JOINT ", after: "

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

/* Runs those that have no verdict yet. Calls `done` for each result in order, until it returns
 * false. */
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
void result_fail(struct result *result, char *text, enum failure_kind kind);
/* Of a case that failed: why, in one line, to free; and the output from the cause on. */
char *result_reason(const struct result *result);
const char *result_details(const struct result *result);
void result_free(struct result *result);
/* Finds the next line that starts with `tag`. Returns the rest of it, to free, or NULL. */
char *next_tagged(const char **text, const char *tag);

/* sanitizer.c: the path of the sanitizer's runtime that a build links, to free, or NULL. */
char *sanitizer_runtime(const char *lib_dir);

/* known_file.c: a line without its byte order mark and surrounding space. NULL at the end. */
char *read_trimmed(FILE *file, char **buffer, size_t *size);

/* tap.c and junit.c */

struct report {
	const struct regress_options *options;
	size_t total, done, counts[VERDICT_COUNT];
	bool progress; /* on standard error */
	bool is_brief; /* standard output is a terminal, which gets no line for each case */
};

/* A comment on standard output, on as many lines as the text has. */
void print_comment(const char *format, ...) PRINTF(1, 2);
void tap_result(struct report *report, const struct result *result);
/* Prints the plan, what was excused, the counts and the failures. Returns the exit status. */
int tap_finish(const struct report *report, const struct known *known, const struct result *results,
	       uint64_t duration);
/* The command that runs this case alone, quoted for a shell. To free. */
char *rerun_command(const struct regress_options *options, const struct result *result);
void junit_write(FILE *file, const struct regress_options *options, const struct result *results,
		 size_t count);

/* compare.c: prints where two TAP files differ, and returns the exit status. */
int compare_runs(const char *first, const char *second);
