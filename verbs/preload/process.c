/* Whose memory the daemon reaches, and whether it may. */
#include "verbs/preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* The process that named a tracer of its own. Yama has one slot, which no child inherits. */
static _Atomic pid_t chose_tracer;

void allow_tracer(pid_t daemon)
{
	/* Without Yama this fails, and is not needed. */
	if (chose_tracer != getpid())
		syscall(SYS_prctl, PR_SET_PTRACER, daemon, 0, 0, 0);
}

EXPORT int prctl(int option, ...)
{
	unsigned long arg[4];
	va_list args;

	va_start(args, option);
	for (int i = 0; i < 4; i++)
		arg[i] = va_arg(args, unsigned long);
	va_end(args);
	if (option == PR_SET_PTRACER)
		chose_tracer = arg[0] ? getpid() : 0;
	return REAL(prctl)(option, arg[0], arg[1], arg[2], arg[3]);
}

static int open_memory(void)
{
	return (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
}

int open_own_memory(void)
{
	int fd = open_memory(), open_errno;

	if (fd >= 0 || errno != EACCES || syscall(SYS_prctl, PR_GET_DUMPABLE, 0, 0, 0, 0) == 1)
		return fd;
	/* The files in /proc of a process that is not dumpable belong to root. */
	syscall(SYS_prctl, PR_SET_DUMPABLE, 1, 0, 0, 0);
	fd = open_memory();
	open_errno = errno;
	syscall(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
	errno = open_errno;
	return fd;
}

/* The daemon asks who a client is only when it connects. */
static void connect_before_becoming(uid_t user)
{
	if (user != (uid_t)-1 && user != geteuid() && daemon_socket_path())
		daemon_call((struct request){ .op = REQUEST_HELLO }, NULL, NULL);
}

EXPORT int setuid(uid_t user)
{
	connect_before_becoming(user);
	return REAL(setuid)(user);
}

EXPORT int seteuid(uid_t effective)
{
	connect_before_becoming(effective);
	return REAL(seteuid)(effective);
}

EXPORT int setreuid(uid_t real, uid_t effective)
{
	connect_before_becoming(effective);
	return REAL(setreuid)(real, effective);
}

EXPORT int setresuid(uid_t real, uid_t effective, uid_t saved)
{
	connect_before_becoming(effective);
	return REAL(setresuid)(real, effective, saved);
}

/* In a page that a fork child gets as zeros, and a vfork child shares. */
struct guard_page {
	_Alignas(CACHE_LINE) uint8_t exec_guard;
	_Alignas(CACHE_LINE) bool marked;
};

static struct guard_page *guard_page;

static long map_page(uintptr_t address)
{
	return syscall(SYS_mmap, address, getpagesize(), PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED_NOREPLACE : 0), -1, 0);
}

/*
 * The eighth of the address space below the usual mappings is one that programs all but never use,
 * even with address randomisation off. A sanitizer may have reserved most of it.
 */
static long map_random_page(void)
{
	long usual = map_page(0), page = -1;

	for (int attempt = 0; usual != -1 && page == -1 && attempt < 256; attempt++) {
		uintptr_t random = 0;

		if (syscall(SYS_getrandom, &random, sizeof(random), 0) < 0)
			break;
		page = map_page((usual - random % (usual / 8)) & -(uintptr_t)getpagesize());
	}
	if (page == -1)
		return usual;
	syscall(SYS_munmap, usual, getpagesize());
	return page;
}

uintptr_t make_exec_guard(void)
{
	long page = map_random_page();

	if (page == -1)
		return 0;
	if (guard_page)
		syscall(SYS_munmap, guard_page, getpagesize());
	syscall(SYS_madvise, page, getpagesize(), MADV_WIPEONFORK);
	guard_page = (struct guard_page *)page;
	guard_page->marked = true;
	return (uintptr_t)&guard_page->exec_guard;
}

bool is_vfork_child_of(pid_t pid)
{
	return guard_page && guard_page->marked && getppid() == pid;
}
