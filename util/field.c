#include "util/field.h"

#include <inttypes.h>

static uint64_t value_of(const struct layout *layout, const void *desc, struct field f)
{
	if (f.hi == 63)
		return layout->big_endian ? field_get_be64(desc, f) : field_get_le64(desc, f);
	return layout->big_endian ? field_get_be(desc, f) : field_get_le(desc, f);
}

void layout_print(FILE *out, const struct layout *layout, const void *desc, const struct field *bad)
{
	for (const struct field *const *f = layout->fields; *f; f++) {
		bool marked = bad && !strcmp(bad->name, (*f)->name);

		fprintf(out, "\n %s %-10s %-20s %#" PRIx64, marked ? "=>" : "  ",
			f == layout->fields ? layout->name : "", (*f)->name,
			value_of(layout, desc, **f));
	}
}
