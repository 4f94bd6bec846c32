#include "pci/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "util/shared_copy.h"

static uint64_t last_address(const struct guest_region *region)
{
	return region->address + region->size - 1;
}

static bool overlaps(const struct guest_region *region, uint64_t first, uint64_t last)
{
	return region->address <= last && first <= last_address(region);
}

/* To touch a page that has left its file is SIGBUS, and a huge page can leave despite the seal. */
static int check_file(int fd, uint64_t offset, uint64_t size, struct refusal *why)
{
	int seals = fcntl(fd, F_GET_SEALS);
	bool sealed = seals >= 0 && seals & F_SEAL_SHRINK;
	struct statfs fs;
	struct stat st;

	if (!sealed || fstatfs(fd, &fs) || fs.f_type != TMPFS_MAGIC || fstat(fd, &st))
		return refuse_as(why, NOTE_EMULATOR, "guest-memory-not-sealed", EINVAL,
				 "the guest's memory is a file that could shrink during DMA; "
				 "give QEMU a memory-backend-memfd with share=on, and no hugetlb");
	if (offset > (uint64_t)st.st_size || size > st.st_size - offset)
		return refuse(why, "bad-dma-map", EINVAL,
			      "%#" PRIx64 " bytes at offset %#" PRIx64
			      " pass the end of a file of %#jx",
			      size, offset, (uintmax_t)st.st_size);
	return 0;
}

int guest_memory_map(struct guest_memory *memory, struct guest_region region, int fd,
		     uint64_t offset, struct refusal *why)
{
	int err;

	if (!region.size || last_address(&region) < region.address ||
	    region.address % sizeof(uint64_t))
		return refuse(why, "bad-dma-map", EINVAL,
			      "%#" PRIx64 " bytes at %#" PRIx64
			      " are not an aligned range of addresses",
			      region.size, region.address);
	if (memory->region_count == GUEST_MAX_REGIONS)
		return refuse_as(why, NOTE_EMULATOR, "too-many-dma-maps", ENOSPC,
				 "the guest's memory is in more than %d pieces; give it no IOMMU",
				 GUEST_MAX_REGIONS);
	for (unsigned int i = 0; i < memory->region_count; i++)
		if (overlaps(&memory->regions[i], region.address, last_address(&region)))
			return refuse(why, "bad-dma-map", EEXIST,
				      "memory at %#" PRIx64 " overlaps what is mapped at %#" PRIx64,
				      region.address, memory->regions[i].address);
	err = check_file(fd, offset, region.size, why);
	if (err)
		return err;
	region.bytes = mmap(NULL, region.size, PROT_READ | (region.writable ? PROT_WRITE : 0),
			    MAP_SHARED, fd, (off_t)offset);
	if (region.bytes == MAP_FAILED)
		return refuse(why, "bad-dma-map", errno,
			      "cannot map %#" PRIx64 " bytes of the guest's memory: %m",
			      region.size);
	madvise(region.bytes, region.size, MADV_DONTDUMP);
	memory->regions[memory->region_count++] = region;
	return 0;
}

int guest_memory_unmap(struct guest_memory *memory, uint64_t first, uint64_t last,
		       struct refusal *why)
{
	for (unsigned int i = 0; i < memory->region_count; i++) {
		const struct guest_region *region = &memory->regions[i];
		bool inside = first <= region->address && last_address(region) <= last;

		if (overlaps(region, first, last) && !inside)
			return refuse(why, "bad-dma-unmap", EINVAL,
				      "the range covers only part of what is mapped at %#" PRIx64,
				      region->address);
	}
	guest_memory_sync(memory);
	for (unsigned int i = memory->region_count; i--;) {
		struct guest_region *region = &memory->regions[i];

		if (overlaps(region, first, last)) {
			munmap(region->bytes, region->size);
			*region = memory->regions[--memory->region_count];
		}
	}
	return 0;
}

/* Finds the bytes at `address`, and cuts `length` to those of them that are in one region. */
static uint8_t *translate(const struct guest_memory *memory, uint64_t address, size_t *length,
			  bool write)
{
	if (!memory->bus_master || address + *length - 1 < address)
		return NULL;
	for (unsigned int i = 0; i < memory->region_count; i++) {
		const struct guest_region *region = &memory->regions[i];
		uint64_t offset = address - region->address;

		if (offset < region->size && (region->writable || !write)) {
			*length = MIN(*length, region->size - offset);
			return region->bytes + offset;
		}
	}
	return NULL;
}

int guest_memory_read(struct guest_memory *memory, uint64_t address, void *buf, size_t length)
{
	for (size_t done = 0; done < length;) {
		size_t piece = length - done;
		const uint8_t *guest = translate(memory, address + done, &piece, false);

		if (!guest)
			return -EFAULT;
		copy_from_shared((uint8_t *)buf + done, guest, piece);
		done += piece;
	}
	return 0;
}

/* With no `buf` it only checks that the write could be done. */
static int write_now(struct guest_memory *memory, uint64_t address, const uint8_t *buf,
		     size_t length)
{
	for (size_t done = 0; done < length;) {
		size_t piece = length - done;
		uint8_t *guest = translate(memory, address + done, &piece, true);

		if (!guest)
			return -EFAULT;
		if (buf)
			copy_to_shared(guest, buf + done, piece);
		done += piece;
	}
	return 0;
}

int guest_memory_write(struct guest_memory *memory, uint64_t address, const void *buf,
		       size_t length, unsigned int flags)
{
	struct guest_completion *completion;

	if (!(flags & DMA_COMPLETION))
		return write_now(memory, address, buf, length);
	if (length > DMA_COPY_MAX || write_now(memory, address, NULL, length))
		return -EFAULT;
	if (memory->completion_count == GUEST_MAX_COMPLETIONS)
		guest_memory_sync(memory);
	completion = &memory->completions[memory->completion_count++];
	completion->address = address;
	completion->length = length;
	memcpy(completion->bytes, buf, length);
	return 0;
}

void guest_memory_sync(struct guest_memory *memory)
{
	for (unsigned int i = 0; i < memory->completion_count; i++) {
		const struct guest_completion *completion = &memory->completions[i];

		write_now(memory, completion->address, completion->bytes, completion->length);
	}
	memory->completion_count = 0;
}
