/* Bit fields of descriptors and headers, each declared once and read in a named byte order. */
#pragma once

#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "util/base.h"

/* Bits hi..lo of one 32-bit word. */
struct field {
	const char *name;
	uint8_t dword, hi, lo;
};

static inline uint32_t field_mask(struct field f)
{
	return (UINT32_MAX >> (31 - (f.hi - f.lo))) << f.lo;
}

static inline uint32_t load_dword(const void *desc, size_t dword)
{
	uint32_t raw;

	memcpy(&raw, (const char *)desc + 4 * dword, sizeof(raw));
	return raw;
}

static inline void store_dword(void *desc, size_t dword, uint32_t raw)
{
	memcpy((char *)desc + 4 * dword, &raw, sizeof(raw));
}

static inline uint32_t field_get_be(const void *desc, struct field f)
{
	return (be32toh(load_dword(desc, f.dword)) & field_mask(f)) >> f.lo;
}

static inline uint32_t field_get_le(const void *desc, struct field f)
{
	return (le32toh(load_dword(desc, f.dword)) & field_mask(f)) >> f.lo;
}

static inline uint32_t field_insert(uint32_t word, struct field f, uint32_t value)
{
	return (word & ~field_mask(f)) | ((value << f.lo) & field_mask(f));
}

static inline void field_set_be(void *desc, struct field f, uint32_t value)
{
	store_dword(desc, f.dword,
		    htobe32(field_insert(be32toh(load_dword(desc, f.dword)), f, value)));
}

static inline void field_set_le(void *desc, struct field f, uint32_t value)
{
	store_dword(desc, f.dword,
		    htole32(field_insert(le32toh(load_dword(desc, f.dword)), f, value)));
}

/* A 64-bit value in the word of `f` and the next. */
static inline uint64_t field_get_be64(const void *desc, struct field f)
{
	return (uint64_t)be32toh(load_dword(desc, f.dword)) << 32 |
	       be32toh(load_dword(desc, f.dword + 1));
}

static inline uint64_t field_get_le64(const void *desc, struct field f)
{
	return (uint64_t)le32toh(load_dword(desc, f.dword + 1)) << 32 |
	       le32toh(load_dword(desc, f.dword));
}

static inline void field_set_be64(void *desc, struct field f, uint64_t value)
{
	store_dword(desc, f.dword, htobe32(value >> 32));
	store_dword(desc, f.dword + 1, htobe32(value));
}

static inline void field_set_le64(void *desc, struct field f, uint64_t value)
{
	store_dword(desc, f.dword, htole32(value));
	store_dword(desc, f.dword + 1, htole32(value >> 32));
}

/* One segment of a descriptor, for printing. A field with hi 63 and lo 0 is 64 bits wide. */
struct layout {
	const char *name;
	bool big_endian;
	const struct field *const *fields; /* ends with NULL */
};

/* Prints a line for each field, each starting with a newline, and marks the one named as `bad`. */
void layout_print(FILE *out, const struct layout *layout, const void *desc,
		  const struct field *bad);
