/* The guest's program: its table of cases, and how a case ends. See protocol.h. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/regress/kernel/protocol.h"
#include "tools/regress/kernel/suite.h"
#include "util/parse.h"
#include "util/text.h"

static struct kernel_case *cases;
static size_t case_count;

static void print_tagged(const char *tag, const char *format, va_list args) PRINTF(2, 0);
static void print_tagged(const char *tag, const char *format, va_list args)
{
	char text[1024] = "";

	text_vappend(text, sizeof(text), format, args);
	printf("%s%s\n", tag, text);
}

/* Nothing is cleaned up, since the guest of a case that has failed is not used again. */
void rig_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_tagged(TAG_FAILED, format, args);
	va_end(args);
	_exit(EXIT_FAILURE);
}

void skip_case(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_tagged(TAG_SKIPPED, format, args);
	va_end(args);
	_exit(EXIT_SUCCESS);
}

struct kernel_case *add_case(void (*run)(const struct kernel_case *), const char *name, ...)
{
	char text[128] = "";
	va_list args;

	va_start(args, name);
	text_vappend(text, sizeof(text), name, args);
	va_end(args);
	cases = xreallocarray(cases, case_count + 1, sizeof(*cases));
	cases[case_count] = (struct kernel_case){ .name = xasprintf("%s", text), .run = run };
	return &cases[case_count++];
}

bool run_case(const char *name)
{
	for (const struct kernel_case *test = cases; test < cases + case_count; test++) {
		if (!strcmp(test->name, name)) {
			test->run(test);
			return true;
		}
	}
	return false;
}

static void list_cases(void)
{
	for (const struct kernel_case *test = cases; test < cases + case_count; test++)
		printf(TAG_CASE "%s %s %s\n", test->name, test->nic_keys ?: "",
		       test->kernel_words ?: "");
}

int main(int argc, char **argv)
{
	bool listing = argc == 2 && !strcmp(argv[1], "list");
	/* The cases unload drivers and start servers, which must not happen to a real machine. */
	bool serving = argc >= 4 && !strcmp(argv[1], "serve") && getenv("RNICEMU_GUEST");
	uint64_t seconds = 0;

	if (!listing && !(serving && parse_number(argv[3], &seconds))) {
		fputs(GUEST_PROGRAM " is run by `rnicemu regress --kernel`\n", stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	rig_patience = seconds * SEC;
	add_region_cases();
	add_driver_cases();
	add_consumer_cases();
	if (listing)
		list_cases();
	else
		serve(argv + 2);
	return EXIT_SUCCESS;
}
