/* What the subcommands of rnicemu share: errors, options, and the places of our own files. */
#pragma once

#include <getopt.h>

#include "util/parse.h"

enum {
	EXIT_USAGE = 2,
	EXIT_FINDINGS = 3, /* of --strict */
	/* Of `run`, as env(1) and the shells have them. */
	EXIT_NO_DAEMON = 125,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
};

/* A row of the table in main.c names each. argv[0] is the subcommand; returns the exit status. */
typedef int subcommand(int argc, char **argv);

subcommand run_main, vm_main, daemon_main, stop_main, env_main, models_main, show_main, top_main,
	trace_main;

/* Each prints "rnicemu: " and a line on standard error. die() exits 1, usage_error() 2. */
void complain(const char *format, ...) PRINTF(1, 2);
_Noreturn void die(const char *format, ...) PRINTF(1, 2);
_Noreturn void usage_error(const char *format, ...) PRINTF(1, 2);

/*
 * getopt_long() for long options alone, which itself deals with --help and with bad options.
 * `options` ends with a row of zeros. -1 at the end, with the operands from argv[optind] on.
 */
int next_option(int argc, char **argv, const struct option *options);
/* The same, but the first operand ends the options. */
int next_leading_option(int argc, char **argv, const struct option *options);
/* A usage error if an operand is left. */
void no_more_operands(int argc, char **argv);
/* The value of an option, or a usage error that names both. */
uint64_t number_option(const char *option, const char *text, uint64_t max);
/* Prints the help of the subcommand that is running. */
void print_help(void);

/* Differs from run to run, and cannot be guessed. */
uint32_t random_seed(void);

/* The absolute path of this program. */
const char *self_path(void);
/*
 * Finds one of our files relative to this program: at `built` in the build tree, or else as its
 * last component under `installed`, which is PKGLIB_FROM_BIN or one of its like. Returns a
 * path to free, or dies.
 */
char *own_file(const char *built, const char *installed);
