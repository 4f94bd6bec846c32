#include "util/shared_copy.h"

#include <string.h>

#define WORD sizeof(uint64_t)

static size_t access_width(const uint8_t *shared, size_t length)
{
	size_t width = WORD;

	while (width > length || (uintptr_t)shared & (width - 1))
		width /= 2;
	return width;
}

#define LOAD(type, to, shared)                                                          \
	do {                                                                            \
		type value = __atomic_load_n((const type *)(shared), __ATOMIC_ACQUIRE); \
                                                                                        \
		memcpy(to, &value, sizeof(value));                                      \
	} while (0)

#define STORE(type, shared, from)                                            \
	do {                                                                 \
		type value;                                                  \
                                                                             \
		memcpy(&value, from, sizeof(value));                         \
		__atomic_store_n((type *)(shared), value, __ATOMIC_RELEASE); \
	} while (0)

void copy_from_shared(uint8_t *to, const uint8_t *shared, size_t length)
{
	for (size_t done = 0; done < length;) {
		size_t width = access_width(shared + done, length - done);

		if (width == WORD) {
			for (; length - done >= WORD; done += WORD)
				LOAD(uint64_t, to + done, shared + done);
			continue;
		}
		if (width == sizeof(uint32_t))
			LOAD(uint32_t, to + done, shared + done);
		else if (width == sizeof(uint16_t))
			LOAD(uint16_t, to + done, shared + done);
		else
			LOAD(uint8_t, to + done, shared + done);
		done += width;
	}
}

void copy_to_shared(uint8_t *shared, const uint8_t *from, size_t length)
{
	for (size_t done = 0; done < length;) {
		size_t width = access_width(shared + done, length - done);

		if (width == WORD) {
			for (; length - done >= WORD; done += WORD)
				STORE(uint64_t, shared + done, from + done);
			continue;
		}
		if (width == sizeof(uint32_t))
			STORE(uint32_t, shared + done, from + done);
		else if (width == sizeof(uint16_t))
			STORE(uint16_t, shared + done, from + done);
		else
			STORE(uint8_t, shared + done, from + done);
		done += width;
	}
}
