/* A refusal is returned to whoever asked, and shown once by the code that knows who that is. */
#pragma once

#include <stdarg.h>

#include "util/base.h"

/* What a refusal, or any other explaining line, is about. */
enum note_kind {
	NOTE_MISTAKE,	   /* the application's or the driver's: goes to its standard error */
	NOTE_NOT_MODELLED, /* a feature that the real NIC has: likewise */
	NOTE_EMULATOR,	   /* a limit or a failure of rnicemu itself: likewise */
	NOTE_FINDING,	   /* of --strict: likewise, and the run fails */
	NOTE_HINT, /* what may be a mistake, or would be on a real host: goes to standard error */
	NOTE_ROUTINE, /* probing and back-pressure: goes to the log alone */
};

struct refusal {
	/* A string literal such as "max-sge-rd". It names the cause, and outlives any rewording. */
	const char *name;
	enum note_kind kind;
	int code; /* an errno; for a work request, its completion status */
	char text[400];
};

/* These fill in `why` unless it is NULL, and return -code. The first is for a NOTE_MISTAKE. */
int refuse(struct refusal *why, const char *name, int code, const char *format, ...) PRINTF(4, 5);
int refuse_as(struct refusal *why, enum note_kind kind, const char *name, int code,
	      const char *format, ...) PRINTF(5, 6);
int vrefuse(struct refusal *why, enum note_kind kind, const char *name, int code,
	    const char *format, va_list args) PRINTF(5, 0);

/* Puts what the caller was doing before the text of a refusal that it passes on. Returns -code. */
int refusal_prefix(struct refusal *why, const char *format, ...) PRINTF(2, 3);
/* Adds to the end of its text. Returns -code. */
int refusal_append(struct refusal *why, const char *format, ...) PRINTF(2, 3);

/* A wait of this length may be a hang, and earns a NOTE_HINT if its cause can be seen. */
#define HANG_SECONDS 3

/* True once for each wait that began at `*since`, which it then sets to NEVER. */
static inline bool has_become_a_hang(uint64_t *since, uint64_t now)
{
	if (*since == NEVER || now - *since < HANG_SECONDS * SEC)
		return false;
	*since = NEVER;
	return true;
}
