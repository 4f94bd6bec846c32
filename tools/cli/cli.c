#include "tools/cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMPLAIN(format)                 \
	do {                             \
		va_list args;            \
                                         \
		va_start(args, format);  \
		vcomplain(format, args); \
		va_end(args);            \
	} while (0)

static PRINTF(1, 0) void vcomplain(const char *format, va_list args)
{
	char text[2 * PATH_MAX];

	vsnprintf(text, sizeof(text), format, args);
	fprintf(stderr, "rnicemu: %s\n", text);
}

void complain(const char *format, ...)
{
	COMPLAIN(format);
}

void die(const char *format, ...)
{
	COMPLAIN(format);
	exit(EXIT_FAILURE);
}

void usage_error(const char *format, ...)
{
	COMPLAIN(format);
	exit(EXIT_USAGE);
}

static int get_option(int argc, char **argv, const char *mode, const struct option *options)
{
	int option = getopt_long(argc, argv, mode, options, NULL);
	const char *word = argv[optind - 1];

	if (option == ':')
		usage_error("option '%s' needs a value", word);
	if (option != '?')
		return option;
	if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
		print_help();
		exit(EXIT_SUCCESS);
	}
	/* In the middle of a word of short options, optind has not moved on yet. */
	if (optopt > 0 && optopt <= CHAR_MAX && !(!strncmp(word, "--", 2) && strchr(word, '=')))
		usage_error("unknown option '-%c'; try `rnicemu %s --help`", optopt, argv[0]);
	usage_error("unknown option '%s'; try `rnicemu %s --help`", word, argv[0]);
}

int next_option(int argc, char **argv, const struct option *options)
{
	return get_option(argc, argv, ":", options);
}

int next_leading_option(int argc, char **argv, const struct option *options)
{
	return get_option(argc, argv, "+:", options);
}

void no_more_operands(int argc, char **argv)
{
	if (optind < argc)
		usage_error("unexpected '%s'; try `rnicemu %s --help`", argv[optind], argv[0]);
}

uint64_t number_option(const char *option, const char *text, uint64_t max)
{
	uint64_t value;

	if (!parse_number(text, &value) || value > max)
		usage_error("%s is '%s', but must be a number from 0 to %" PRIu64, option, text,
			    max);
	return value;
}

uint32_t random_seed(void)
{
	uint32_t seed;

	if (getentropy(&seed, sizeof(seed)))
		die("cannot get random bytes: %s", strerror(errno));
	return seed;
}

const char *self_path(void)
{
	static char path[PATH_MAX];

	if (!path[0] && !realpath("/proc/self/exe", path))
		die("cannot find this program through /proc/self/exe: %s", strerror(errno));
	return path;
}

char *own_file(const char *built, const char *installed)
{
	const char *self = self_path();
	int folder = basename(self) - self;
	char *in_tree = xasprintf("%.*s%s", folder, self, built);
	char *in_prefix = xasprintf("%.*s%s/%s", folder, self, installed, basename(built));
	char *path = realpath(access(in_tree, F_OK) ? in_prefix : in_tree, NULL);

	if (!path)
		die("cannot find %s: %s", in_prefix, strerror(errno));
	free(in_tree);
	free(in_prefix);
	return path;
}
