#include "util/refusal.h"

#include <stdio.h>

#include "util/text.h"

int vrefuse(struct refusal *why, enum note_kind kind, const char *name, int code,
	    const char *format, va_list args)
{
	if (!why)
		return -code;
	why->name = name;
	why->kind = kind;
	why->code = code;
	vsnprintf(why->text, sizeof(why->text), format, args);
	return -code;
}

int refuse(struct refusal *why, const char *name, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vrefuse(why, NOTE_MISTAKE, name, code, format, args);
	va_end(args);
	return -code;
}

int refuse_as(struct refusal *why, enum note_kind kind, const char *name, int code,
	      const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vrefuse(why, kind, name, code, format, args);
	va_end(args);
	return -code;
}

int refusal_prefix(struct refusal *why, const char *format, ...)
{
	const struct refusal cause = *why;
	va_list args;
	int used;

	va_start(args, format);
	used = vsnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
	if ((size_t)used < sizeof(why->text))
		snprintf(why->text + used, sizeof(why->text) - used, "%s", cause.text);
	return -why->code;
}

int refusal_append(struct refusal *why, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	text_vappend(why->text, sizeof(why->text), format, args);
	va_end(args);
	return -why->code;
}
