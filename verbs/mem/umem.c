#include "verbs/mem/umem.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "verbs/mem/region.h"

#define INITIAL_USER_NAMESPACE 0xeffffffd /* its inode number */

/* CAP_IPC_LOCK lifts the limit, but not for the root of a container's user namespace. */
static bool may_lock_freely(pid_t pid)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, pid };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = { 0 };
	char path[40];
	struct stat ns;

	snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
	return !syscall(SYS_capget, &header, caps) &&
	       caps[0].effective & CAP_TO_MASK(CAP_IPC_LOCK) && !stat(path, &ns) &&
	       ns.st_ino == INITIAL_USER_NAMESPACE;
}

static int check_memlock(struct command *cmd, uint64_t pages, const char *what, struct refusal *why)
{
	const struct memory_config *config = &cmd->dev->config.memory;
	struct process *process = cmd->call->process;
	struct rlimit limit = { .rlim_cur = config->memlock_size };
	bool by_rlimit = config->memlock != MEMLOCK_SIZE;
	struct refusal warning;
	int err;

	if (config->memlock == MEMLOCK_REPORT && process->memlock_reported)
		return 0;
	if (by_rlimit && prlimit(process->pid, RLIMIT_MEMLOCK, NULL, &limit))
		return 0;
	if (process->pinned_pages + pages <= limit.rlim_cur / HOST_PAGE ||
	    (by_rlimit && may_lock_freely(process->pid)))
		return 0;
	err = refuse(why, "memlock", limit.rlim_cur ? ENOMEM : EPERM,
		     "%s more, with %s already pinned, passes the memlock limit of %s (%s)",
		     format_size(pages * HOST_PAGE).text,
		     format_size(process->pinned_pages * HOST_PAGE).text,
		     format_size(limit.rlim_cur).text,
		     by_rlimit ? "RLIMIT_MEMLOCK; raise it with ulimit -l" : "memlock=");
	if (config->memlock != MEMLOCK_REPORT)
		return err;
	process->memlock_reported = true;
	refuse(&warning, "memlock", 0,
	       "%s: %s. A real host would refuse; here it is allowed, and said once (memlock=rlimit enforces it)",
	       what, why->text);
	command_report(cmd, &warning);
	return 0;
}

static int pin_pages(struct device *dev, struct umem *umem, const struct page_range *range,
		     uint64_t offset, uint64_t length, struct refusal *why)
{
	struct pin *pin;
	uint64_t *pages;
	int err = reserve_pages(dev, range->count, why);

	if (err)
		return err;
	pages = reallocarray(NULL, range->count, sizeof(*pages));
	err = pages ? dev->phys->ops->pin(dev->phys, range, pages, &pin, why) :
		      refuse(why, "daemon-memory", ENOMEM, "the daemon is out of memory");
	if (err) {
		free(pages);
		release_pages(dev, range->count);
		return err;
	}
	*umem = (struct umem){
		.mtt = { pages, range->count, offset, length, HOST_PAGE_SHIFT },
		.dev = dev,
		.process = range->process,
		.pin = pin,
		.address = range->address + offset,
		.pages = range->count,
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
static int pin_user_pages(struct command *cmd, struct umem *umem, uint64_t address, uint64_t length,
			  unsigned int flags, const char *what, struct refusal *why)
{
	struct page_range range = { cmd->call->process, align_down(address, HOST_PAGE),
				    .writable = flags & UMEM_WRITABLE };
	int err;

	if (address + length < address || address + length > UINT64_MAX - system_page_size() + 1)
		return refuse(why, "range-wraps", EINVAL,
			      "the range wraps around the address space");
	range.count = pages_spanned(address, length, HOST_PAGE);
	if (!range.count || pages_spanned(address, length, system_page_size()) > UINT32_MAX)
		return refuse(why, "range-length", EINVAL,
			      "the length must be from 1 byte to 2^32 - 1 pages");
	err = flags & UMEM_LOCKED ? check_memlock(cmd, locked_pages(address, length), what, why) :
				    0;
	if (!err)
		err = pin_pages(cmd->dev, umem, &range, address % HOST_PAGE, length, why);
	if (!err && flags & UMEM_LOCKED) {
		umem->locked = true;
		umem->process->pinned_pages += locked_pages(address, length);
	}
	return err;
}

int umem_pin(struct command *cmd, struct umem *umem, uint64_t address, uint64_t length,
	     unsigned int flags, const char *what)
{
	struct refusal why;
	int err = pin_user_pages(cmd, umem, address, length, flags, what, &why);

	if (!err)
		return 0;
	if (flags & UMEM_LOCKED && cmd->model->quirks & QUIRK_PIN_FAILS_ENOMEM)
		err = -ENOMEM;
	return refuse(&cmd->why, why.name, -err,
		      "cannot pin %s, %" PRIu64 " bytes at %#" PRIx64 ": %s", what, length, address,
		      why.text);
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
	struct page_range range = { .address = (uintptr_t)memory,
				    .count = pages_spanned(0, length, HOST_PAGE) };
	struct refusal why;

	if (memory == MAP_FAILED)
		return NULL;
	if (!pin_pages(dev, umem, &range, 0, length, &why))
		return memory;
	munmap(memory, length);
	return NULL;
}

void umem_release(struct umem *umem)
{
	if (!umem->dev)
		return;
	if (umem->locked)
		umem->process->pinned_pages -= locked_pages(umem->address, umem->mtt.length);
	umem->dev->phys->ops->unpin(umem->dev->phys, umem->pin);
	if (!umem->process)
		munmap((void *)(uintptr_t)umem->address, umem->mtt.length);
	release_pages(umem->dev, umem->pages);
	free(umem->mtt.pages);
	*umem = (struct umem){ 0 };
}
