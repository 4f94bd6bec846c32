#include "tests/oracle/transcript.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t random_state;
static unsigned int arguments, odd_argument;
static bool line_is_open;

void draw_from(uint64_t seed)
{
	random_state = seed;
}

uint32_t below(uint32_t limit)
{
	return random_next(&random_state) % limit;
}

int64_t one_of(struct choices choices)
{
	return choices.values[below(choices.count)];
}

void end_line(void)
{
	if (line_is_open)
		putchar('\n');
	line_is_open = false;
	fflush(stdout);
}

void call(const char *name, unsigned int spread)
{
	end_line();
	fputs(name, stdout);
	line_is_open = true;
	arguments = 0;
	odd_argument = spread ? 1 + below(spread) : 0;
}

bool next_is_odd(void)
{
	return ++arguments == odd_argument;
}

static PRINTF(3, 0) void show(const char *name, const char *mark, const char *format, va_list args)
{
	char value[1024];

	vsnprintf(value, sizeof(value), format, args);
	for (char *c = value; *c; c++)
		if (!isgraph(*c))
			*c = '_';
	printf(" %s=%s%s", name, mark, value);
}

void show_arg(const char *name, bool odd, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	show(name, odd ? "!" : "", format, args);
	va_end(args);
}

void field(const char *name, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	show(name, "", format, args);
	va_end(args);
}

static int64_t show_number(const char *name, bool odd, int64_t value)
{
	if (value > -256 && value < 256)
		show_arg(name, odd, "%" PRId64, value);
	else
		show_arg(name, odd, "%#" PRIx64, value);
	return value;
}

int64_t arg(const char *name, struct choices usual, struct choices odd)
{
	bool is_odd = next_is_odd();

	return show_number(name, is_odd, one_of(is_odd ? odd : usual));
}

int64_t plain_arg(const char *name, struct choices usual)
{
	return show_number(name, false, one_of(usual));
}

void number_field(const char *name, int64_t value)
{
	show_number(name, false, value);
}

/* Trailing zeros are left out. */
void bytes_field(const char *name, const void *bytes, size_t size)
{
	const uint8_t *byte = bytes;

	while (size && !byte[size - 1])
		size--;
	printf(" %s=", name);
	for (size_t i = 0; i < size; i++)
		printf("%02x", byte[i]);
}

bool result(int error)
{
	const char *name = error ? strerrorname_np(error) : "ok";

	if (name)
		printf(" -> %s", name);
	else
		printf(" -> %d", error);
	return !error;
}

bool result_of_status(long status)
{
	return result(status < 0 ? errno : 0);
}

/* Some providers fail without setting errno. */
bool result_of_pointer(const void *pointer)
{
	return result(pointer ? 0 : errno ? errno : -1);
}

void must(bool succeeded, const char *what)
{
	int error = errno;

	if (succeeded)
		return;
	end_line();
	fprintf(stderr, "%s is false; errno is %s\n", what, strerror(error));
	exit(EXIT_FAILURE);
}
