/* Files of known failures and expected skips, whose format docs/regress.md gives. */
#pragma once

#include "tools/regress/runner/release.h"

struct result;
struct target;

struct patterns {
	char **texts;
	size_t count;
};

struct known_row {
	char *target, *cases, *reason;
	struct patterns fails, skips;
	struct change since, before;
	const char *path;
	unsigned int line;

	/* What this run has shown. */
	unsigned int excused;	 /* cases */
	bool has_cases_left_out; /* by --filter */
	char *ran_on;		 /* the labels of targets, or NULL */
	const struct target *last_target;
};

struct known {
	struct known_row *rows;
	size_t count;
	struct release release; /* of the build under test */
	bool allows_any_skip;	/* in a guest, where the kernel's configuration decides */
};

/* known_file.c */

void known_read(struct known *known, const char *path);

/* known.c */

/* Whether a pattern names the case, or a group that it is in. */
bool case_matches(const char *pattern, const char *name);
/* Fails a skip that no row expects, and gives VERDICT_KNOWN if rows excuse every failure. */
void known_apply(struct known *known, struct result *result);
/* Records that a case will not run, so that no row of it is said to pass now. */
void known_leave_out(struct known *known, const struct target *target, const char *name);
/* Says what each row excused and, after a whole run, which rows are not needed. */
void known_print(const struct known *known, bool is_whole_run);
