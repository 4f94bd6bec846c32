#include "util/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

void text_vappend(char *text, size_t size, const char *format, va_list args)
{
	size_t used = strlen(text);

	vsnprintf(text + used, size - used, format, args);
}

void text_append(char *text, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	text_vappend(text, size, format, args);
	va_end(args);
}

char *text_trim(char *text)
{
	char *end = strchr(text, '\0');

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}
