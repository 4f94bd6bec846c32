#include "hw/mlx5/fw/memory.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hw/mem/dma.h"
#include "hw/mem/page_checks.h"
#include "hw/mlx5/fw/commands.h"
#include "hw/mlx5/queues.h"
#include "util/shortage.h"

#define PAGE_OFFSET_UNITS 64
#define PAGE_FLAGS ((uint64_t)(UMEM_PAGE_READABLE | UMEM_PAGE_WRITABLE))

/* Its pages are whole: the firmware is not told where the user's bytes end. */
struct umem {
	struct fw_object object;
	struct mtt mtt;
	bool is_writable;
};

static int allocate_pages(const struct fw_command *command, struct mtt *mtt)
{
	mtt->pages = reallocarray(NULL, MAX(mtt->count, 1), sizeof(*mtt->pages));
	return mtt->pages ? 0 : refuse_memory(command->why, "a page list");
}

int fw_copy_page_list(const struct fw_command *command, const uint8_t *list, struct mtt *mtt)
{
	if (allocate_pages(command, mtt))
		return fw_refused(command);
	memcpy(mtt->pages, list, mtt->count * sizeof(*mtt->pages));
	for (size_t i = 0; i < mtt->count; i++)
		mtt->pages[i] = be64toh(mtt->pages[i]) & ~PAGE_FLAGS;
	return 0;
}

static void release_umem(struct firmware *fw, struct fw_object *object)
{
	free(container_of(object, struct umem, object)->mtt.pages);
}

static int set_up_umem(const struct fw_command *command, struct umem *umem)
{
	const uint8_t *context = IFC_AT(create_umem_in, command->in, umem);
	const uint8_t *list = IFC_AT(umem, context, mtt);
	struct mtt *mtt = &umem->mtt;
	uint64_t span;

	mtt->shift = ADAPTER_PAGE_SHIFT + IFC_GET(umem, context, log_page_size);
	mtt->first = IFC_GET(umem, context, page_offset);
	mtt->count = IFC_GET64(umem, context, num_of_mtt);
	if (fw_check_list(command, list, mtt->count, sizeof(__be64)))
		return fw_refused(command);
	if (!mtt->count || mtt->first >= mtt_page_size(mtt) ||
	    __builtin_mul_overflow(mtt->count, mtt_page_size(mtt), &span))
		return refuse(command->why, "page-list-offset", EINVAL,
			      "page_offset %" PRIu64 " is not in the first of %" PRIu64
			      " pages of 2^%u bytes",
			      mtt->first, mtt->count, mtt->shift);
	mtt->length = span - mtt->first;
	umem->is_writable = list[sizeof(__be64) - 1] & UMEM_PAGE_WRITABLE;
	return fw_copy_page_list(command, list, mtt);
}

int fw_create_umem(const struct fw_command *command)
{
	struct umem *umem = fw_object_new(command, FW_UMEM, sizeof(*umem));
	int err;

	if (!umem)
		return fw_refused(command);
	umem->object.release = release_umem;
	err = set_up_umem(command, umem);
	if (err)
		fw_object_free(command->fw, &umem->object);
	else
		IFC_SET(create_umem_out, command->out, umem_id, umem->object.number);
	return err;
}

int fw_destroy_umem(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_UMEM, IFC_GET(destroy_umem_in, command->in, umem_id));
}

static struct umem *find_range(const struct fw_command *command,
			       const struct fw_umem_reference *reference, uint64_t length)
{
	struct umem *umem = fw_object_find(command, FW_UMEM, reference->id, reference->field);

	if (!umem || (reference->offset <= umem->mtt.length &&
		      length <= umem->mtt.length - reference->offset))
		return umem;
	refuse(command->why, "umem-too-short", EINVAL,
	       "%s: umem %#x has %" PRIu64 " bytes to the end of its last page, and %" PRIu64
	       " are needed from offset %" PRIu64,
	       reference->field, reference->id, umem->mtt.length, length, reference->offset);
	return NULL;
}

int fw_resolve_umem(const struct fw_command *command, const struct fw_umem_reference *reference,
		    uint64_t length, bool is_written, struct fw_object *user, struct mtt *mtt)
{
	struct umem *umem = find_range(command, reference, length);
	uint64_t first_page;

	if (!umem)
		return fw_refused(command);
	if (is_written && !umem->is_writable)
		return refuse(
			command->why, "umem-read-only", EINVAL,
			"%s: the NIC is to write to umem %#x, which was registered without IBV_ACCESS_LOCAL_WRITE",
			reference->field, reference->id);
	first_page = mtt_index(&umem->mtt, reference->offset);
	*mtt = (struct mtt){
		.shift = umem->mtt.shift,
		.first = (umem->mtt.first + reference->offset) & (mtt_page_size(&umem->mtt) - 1),
		.length = length,
		.count = length ? mtt_index(&umem->mtt, reference->offset + length - 1) + 1 -
					  first_page :
				  0,
	};
	if (allocate_pages(command, mtt))
		return fw_refused(command);
	memcpy(mtt->pages, umem->mtt.pages + first_page, mtt->count * sizeof(*mtt->pages));
	fw_object_use(&user->buffer_umem, &umem->object);
	return 0;
}

int fw_resolve_record(const struct fw_command *command, const struct fw_umem_reference *reference,
		      struct fw_object *user, uint64_t *bus)
{
	struct umem *umem;

	*bus = reference->offset;
	if (!reference->is_valid)
		return 0;
	umem = find_range(command, reference, MLX5_RECORD_SIZE);
	if (!umem)
		return fw_refused(command);
	*bus = mtt_translate(&umem->mtt, reference->offset);
	if (*bus % MLX5_RECORD_SIZE)
		return refuse(command->why, "record-unaligned", EINVAL,
			      "dbr_addr: the doorbell record is not aligned to %u bytes",
			      MLX5_RECORD_SIZE);
	fw_object_use(&user->record_umem, &umem->object);
	return 0;
}

static int resolve_list(const struct fw_command *command, const struct fw_buffer *buffer,
			struct mtt *mtt)
{
	size_t listed = (command->in + command->in_size - buffer->list) / sizeof(__be64);
	int err;

	mtt->shift = ADAPTER_PAGE_SHIFT + buffer->log_page_size;
	mtt->length = buffer->length;
	mtt->first = buffer->page_offset * (mtt_page_size(mtt) / PAGE_OFFSET_UNITS);
	/* The list runs to the end of the input, and what the buffer does not need is not kept. */
	mtt->count = MIN(listed, mtt_index(mtt, buffer->length - 1) + 1);
	err = mtt_check(mtt, command->why) ?: fw_copy_page_list(command, buffer->list, mtt);
	if (!err)
		check_page_alignment(command->nic, fw_command_name(command), mtt);
	return err;
}

int fw_resolve_buffer(const struct fw_command *command, const struct fw_buffer *buffer,
		      struct fw_object *user, struct mtt *mtt)
{
	*mtt = (struct mtt){ 0 };
	if (!buffer->length)
		return 0;
	if (buffer->umem.is_valid)
		return fw_resolve_umem(command, &buffer->umem, buffer->length, buffer->is_written,
				       user, mtt);
	return resolve_list(command, buffer, mtt);
}

struct fw_buffer fw_buffer_of_wq(const uint8_t *wq)
{
	return (struct fw_buffer){
		.umem = FW_UMEM_REFERENCE(wq, wq, wq_umem, IFC_GET64(wq, wq, wq_umem_offset)),
		.list = IFC_AT(wq, wq, pas),
		.log_page_size = IFC_GET(wq, wq, log_wq_pg_sz),
		.page_offset = IFC_GET(wq, wq, page_offset),
	};
}
