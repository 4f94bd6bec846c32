#include "verbs/mem/umem.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/shortage.h"
#include "verbs/abi/progress.h"
#include "verbs/mem/reclaim.h"
#include "verbs/mem/region.h"

/* The NIC is locked for one aligned piece of this size, which takes some 100 us. */
#define PIN_PIECE (32 * MiB)

/* A pin in the making. */
struct umem_pinning {
	struct umem umem;
	unsigned int flags;
	uint64_t next, end;    /* the pages that are left */
	struct survey mapping; /* that holds `next`, if it ends above that */
};

static int check_memlock(struct command *cmd, uint64_t pages, const char *what, struct refusal *why)
{
	const struct memory_config *config = &cmd->dev->config.memory;
	struct process *process = cmd->call->process;
	bool by_rlimit = config->memlock != MEMLOCK_SIZE;
	struct refusal warning;
	uint64_t limit;
	int err;

	if (config->memlock == MEMLOCK_REPORT && process->memlock_reported)
		return 0;
	limit = by_rlimit ? process_memlock_limit(process) : config->memlock_size;
	if (process->pinned_pages + pages <= limit / HOST_PAGE ||
	    (by_rlimit && process_is_capable(process, CAP_IPC_LOCK)))
		return 0;
	err = refuse(why, "memlock", limit ? ENOMEM : EPERM,
		     "%s more, with %s already pinned, passes the memlock limit of %s (%s)",
		     format_size(pages * HOST_PAGE).text,
		     format_size(process->pinned_pages * HOST_PAGE).text, format_size(limit).text,
		     by_rlimit ? "RLIMIT_MEMLOCK; raise it with ulimit -l" : "memlock=");
	if (config->memlock != MEMLOCK_REPORT)
		return err;
	process->memlock_reported = true;
	refuse_as(
		&warning, NOTE_HINT, "memlock", 0,
		"%s: %s. A real host would refuse; here it is allowed, and said once (memlock=rlimit enforces it)",
		what, why->text);
	command_report(cmd, &warning);
	return 0;
}

/* A umem that has room for its pages, and has none of them yet. */
static int open_umem(struct device *dev, struct process *process, struct umem *umem,
		     uint64_t address, uint64_t length, struct refusal *why)
{
	uint64_t count = pages_spanned(address, length, HOST_PAGE), *pages;
	struct pin *pin = NULL;
	int err = reserve_pages(dev, count, why);

	if (err)
		return err;
	pages = reallocarray(NULL, count, sizeof(*pages));
	err = pages ? dev->phys->ops->open(dev->phys, process, &pin, why) :
		      refuse_memory(why, "the list of pages");
	if (err) {
		free(pages);
		release_pages(dev, count);
		return err;
	}
	*umem = (struct umem){
		.mtt = { pages, count, address % HOST_PAGE, length, HOST_PAGE_SHIFT },
		.dev = dev,
		.process = process,
		.pin = pin,
		.address = address,
		.pages = count,
	};
	return 0;
}

/* In units of HOST_PAGE, though Linux counts every system page that the bytes touch. */
static uint64_t locked_pages(uint64_t address, uint64_t length)
{
	return pages_spanned(address, length, system_page_size()) *
	       (system_page_size() / HOST_PAGE);
}

/* The checks come in the kernel's order. */
static int start_pinning(struct command *cmd, struct umem_pinning *pinning, uint64_t address,
			 uint64_t length, unsigned int flags, const char *what, struct refusal *why)
{
	struct umem *umem = &pinning->umem;
	int err = 0;

	*pinning = (struct umem_pinning){ .flags = flags };
	if (address + length < address || address + length > UINT64_MAX - system_page_size() + 1)
		return refuse(why, "range-wraps", EINVAL,
			      "the range wraps around the address space");
	if (!length || pages_spanned(address, length, system_page_size()) > UINT32_MAX)
		return refuse(why, "range-length", EINVAL,
			      "the length must be from 1 byte to 2^32 - 1 pages");
	if (flags & UMEM_LOCKED)
		err = check_memlock(cmd, locked_pages(address, length), what, why);
	if (!err)
		err = open_umem(cmd->dev, cmd->call->process, umem, address, length, why);
	if (err)
		return err;
	umem->locked = flags & UMEM_LOCKED;
	if (umem->locked)
		umem->process->pinned_pages += locked_pages(address, length);
	pinning->next = align_down(address, HOST_PAGE);
	pinning->end = align_up(address + length, HOST_PAGE);
	return 0;
}

static void discard_pinning(void *pinning)
{
	umem_release(&((struct umem_pinning *)pinning)->umem);
}

static bool resume_pinning(struct command *cmd, struct umem_pinning *pinning, uint64_t address,
			   uint64_t length, unsigned int flags)
{
	if (!progress_restore(cmd, PROGRESS_PIN, pinning, sizeof(*pinning), discard_pinning))
		return false;
	if (pinning->umem.address == address && pinning->umem.mtt.length == length &&
	    pinning->flags == flags)
		return true;
	discard_pinning(pinning);
	cmd->progress->errand.kind = ERRAND_NONE;
	return false;
}

/* The errors are those of MADV_POPULATE_READ, for all of which Linux fails to pin. */
static int check_errand(struct errand *errand, struct refusal *why)
{
	struct errand done = *errand;

	*errand = (struct errand){ 0 };
	if (done.kind == ERRAND_NONE || !done.error)
		return 0;
	if (done.error == EINVAL)
		return refuse(why, "not-pinnable", EFAULT,
			      "the mapping at %#" PRIx64
			      " has no pages that Linux could pin: it is device or secret memory",
			      done.start);
	if (done.error == ENOMEM)
		return refuse(why, "no-page", ENOMEM,
			      "the mapping at %#" PRIx64 " cannot get its pages: memory is short",
			      done.start);
	return refuse(
		why, "no-page", EFAULT,
		"the mapping at %#" PRIx64
		" lacks a page, as a SIGBUS would show: the range passes the end of its file, "
		"its file system or the pool of huge pages is full, or a userfaultfd covers it",
		done.start);
}

/*
 * Linux faults in all that it pins. Plain memory is spared that, and stays uncommitted. Other
 * mappings that have no file are the kernel's own or read-only, and one page tells which.
 */
static struct errand errand_for(const struct umem_pinning *pinning)
{
	const struct survey *mapping = &pinning->mapping;
	bool write = pinning->flags & UMEM_WRITABLE || !mapping->readable;
	struct errand errand = { .kind = write ? ERRAND_FAULT_WRITE : ERRAND_FAULT_READ,
				 .start = pinning->next,
				 .end = MIN(pinning->end, mapping->end) };

	if (mapping->is_plain_memory)
		errand.kind = ERRAND_NONE;
	else if (!mapping->has_file && !mapping->writable)
		errand.end = errand.start + HOST_PAGE;
	return errand;
}

static int survey_next(struct umem_pinning *pinning, bool onward, struct refusal *why)
{
	struct umem *umem = &pinning->umem;
	struct phys_mem *phys = umem->dev->phys;
	unsigned int flags = SURVEY_FOR_PIN | (onward ? SURVEY_ONWARD : 0) |
			     (pinning->flags & UMEM_WRITABLE ? SURVEY_WRITABLE : 0);
	int err;

	nic_unlock(umem->dev->nic);
	err = phys->ops->survey(phys, umem->pin, pinning->next, flags, &pinning->mapping, why);
	nic_lock(umem->dev->nic);
	umem->read_only |= !pinning->mapping.writable;
	return err;
}

static int pin_piece(struct umem_pinning *pinning, struct refusal *why)
{
	struct umem *umem = &pinning->umem;
	struct phys_mem *phys = umem->dev->phys;
	uint64_t start = pinning->next, done = start / HOST_PAGE - umem->address / HOST_PAGE;
	uint64_t end = MIN(pinning->end, pinning->mapping.end);
	struct page_range range = { start, .page_size = pinning->mapping.page_size };

	pinning->next = MIN(end, align_up(start + 1, PIN_PIECE));
	range.count = (pinning->next - start) / HOST_PAGE;
	return phys->ops->pin(phys, &umem->pin, &range, umem->mtt.pages + done, why);
}

/* With `again`, an earlier attempt has been through all this, and this one must not stop. */
static int continue_pinning(struct command *cmd, struct umem_pinning *pinning, bool again,
			    struct refusal *why)
{
	struct progress *progress = cmd->progress;
	uint64_t locked_since = monotonic_now();
	int err = again ? 0 : check_errand(&progress->errand, why);

	for (bool onward = false; !err;) {
		if (pinning->next >= pinning->mapping.end) {
			err = survey_next(pinning, onward, why);
			onward = true;
			if (err)
				return err;
			if (!again)
				progress->errand = errand_for(pinning);
			if (!again && progress->errand.kind != ERRAND_NONE)
				return -ERESTART;
		}
		err = pin_piece(pinning, why);
		if (err || pinning->next == pinning->end)
			break;
		if (!again && progress_is_due(cmd))
			return -ERESTART;
		device_share_lock(cmd->dev, &locked_since);
	}
	return err;
}

int umem_pin(struct command *cmd, struct umem *umem, uint64_t address, uint64_t length,
	     unsigned int flags, const char *what)
{
	struct progress *progress = cmd->progress;
	bool locked = flags & UMEM_LOCKED;
	bool again = locked && progress->pins_begun < progress->pins_done;
	struct umem_pinning pinning;
	struct refusal why;
	int err = 0;

	progress->pins_begun += locked;
	if (again || !resume_pinning(cmd, &pinning, address, length, flags))
		err = start_pinning(cmd, &pinning, address, length, flags, what, &why);
	if (pinning.umem.dev)
		err = continue_pinning(cmd, &pinning, again, &why);
	if (err == -ERESTART)
		return progress_save(cmd, PROGRESS_PIN, &pinning, sizeof(pinning), discard_pinning);
	if (!err) {
		progress->pins_done = MAX(progress->pins_done, progress->pins_begun);
		*umem = pinning.umem;
		return 0;
	}
	discard_pinning(&pinning);
	if (locked && cmd->model->quirks & QUIRK_PIN_FAILS_ENOMEM)
		err = -ENOMEM;
	return refuse_as(&cmd->why, why.kind, why.name, -err,
			 "cannot pin %s, %" PRIu64 " bytes at %#" PRIx64 ": %s", what, length,
			 address, why.text);
}

int umem_pin_queue(struct command *cmd, struct umem *umem, uint64_t address, uint64_t length,
		   const char *what)
{
	return umem_pin(cmd, umem, address, length, UMEM_WRITABLE | UMEM_LOCKED, what);
}

void *umem_alloc(struct device *dev, struct umem *umem, size_t length)
{
	void *memory =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct page_range range = { (uintptr_t)memory,
				    .count = pages_spanned(0, length, HOST_PAGE) };
	struct refusal why;

	if (memory == MAP_FAILED)
		return NULL;
	if (open_umem(dev, NULL, umem, range.address, length, &why)) {
		munmap(memory, length);
		return NULL;
	}
	if (!dev->phys->ops->pin(dev->phys, &umem->pin, &range, umem->mtt.pages, &why))
		return memory;
	umem_release(umem);
	return NULL;
}

void umem_release(struct umem *umem)
{
	if (!umem->dev)
		return;
	if (umem->locked)
		umem->process->pinned_pages -= locked_pages(umem->address, umem->mtt.length);
	reclaim_pin(umem->dev, umem->process, umem->pin);
	if (!umem->process)
		munmap((void *)(uintptr_t)umem->address, umem->mtt.length);
	release_pages(umem->dev, umem->pages);
	reclaim_list(umem->dev, umem->mtt.pages);
	*umem = (struct umem){ 0 };
}
