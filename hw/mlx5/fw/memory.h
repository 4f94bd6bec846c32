/* How a command names memory: by bus addresses, or, for a user context, by a place in a umem. */
#pragma once

#include "hw/mlx5/fw/objects.h"
#include "hw/mtt.h"

struct fw_umem_reference {
	bool is_valid;
	uint32_t id;
	uint64_t offset;
	const char *field; /* that has the id */
};

/* For layouts that have `name`_valid, `name`_id and that offset. */
#define FW_UMEM_REFERENCE(layout, bytes, name, offset_)                    \
	((struct fw_umem_reference){ IFC_GET(layout, bytes, name##_valid), \
				     IFC_GET(layout, bytes, name##_id), offset_, #name "_id" })

/* A queue's buffer, as every context describes it. */
struct fw_buffer {
	struct fw_umem_reference umem;
	const uint8_t *list; /* within the input, which it runs to the end of */
	uint32_t log_page_size;
	uint32_t page_offset; /* in 64ths of a page */
	uint64_t length;
	bool is_written; /* by the NIC */
};

/* The buffer of an RMP, an RQ or an SQ, but for its length. */
struct fw_buffer fw_buffer_of_wq(const uint8_t *wq);

/* The caller frees the pages of these three. `user` keeps any umem from being destroyed. */
int fw_resolve_buffer(const struct fw_command *command, const struct fw_buffer *buffer,
		      struct fw_object *user, struct mtt *mtt);
int fw_resolve_umem(const struct fw_command *command, const struct fw_umem_reference *reference,
		    uint64_t length, bool is_written, struct fw_object *user, struct mtt *mtt);
/* Gives `mtt`, which has all else, its pages from a list of big-endian addresses. */
int fw_copy_page_list(const struct fw_command *command, const uint8_t *list, struct mtt *mtt);

/* The bus address of a doorbell record. Without a umem, that is the reference's offset. */
int fw_resolve_record(const struct fw_command *command, const struct fw_umem_reference *reference,
		      struct fw_object *user, uint64_t *bus);
