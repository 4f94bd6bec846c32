#include "emu/mem/dma_failure.h"

#include <errno.h>
#include <inttypes.h>

#include "emu/mem/mappings.h"

static const char *cause_in(const struct mapping *mapping, bool write)
{
	if (!mapping)
		return "it was unmapped while registered, by a call that rnicemu cannot see; deregister first";
	if (write && mapping->shared && !mapping->writable)
		return "its shared mapping was made read-only while registered, and rnicemu can get round that only for libc's mprotect() outside hugetlb memory; deregister first";
	if (!mapping->anonymous)
		return "the file that is mapped there has no page for it: it was truncated after the registration, or its file system is full or failing";
	if (write ? !mapping->writable : !mapping->readable)
		return "its mapping was protected while registered, and this kernel lets no other process past that";
	return "the kernel has no page for it: memory is short, or the program's own userfaultfd or guard region covers it";
}

void explain_dma_failure(const struct process *process, uint64_t address, bool write,
			 struct refusal *why)
{
	struct mappings mappings;

	if (process->stopped || process_is_gone(process)) {
		refuse_as(why, NOTE_ROUTINE, "process-gone", ESRCH,
			  "the process that owns the memory has ended");
		return;
	}
	mappings_open(&mappings, process);
	mappings_rewind(&mappings);
	refuse(why, "memory-out-of-reach", EFAULT, "DMA cannot %s %#" PRIx64 ": %s",
	       write ? "write" : "read", address, cause_in(mappings_at(&mappings, address), write));
	mappings_close(&mappings);
}
