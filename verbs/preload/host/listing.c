/* Listings of the folders that the host shares with the tree: our entries follow the host's. */
#include "verbs/preload/host/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

_Static_assert(sizeof(struct dirent) == sizeof(struct dirent64) &&
		       offsetof(struct dirent, d_name) == offsetof(struct dirent64, d_name),
	       "each 64 form is the same function as the plain one");

/* What is left of a listing whose host part has ended. They are reused, so no lock is needed. */
static struct sequel {
	struct sequel *next;
	DIR *_Atomic host; /* NULL while it is free */
	DIR *ours;
} * _Atomic sequels;

static struct sequel *find_sequel(const DIR *host)
{
	struct sequel *sequel = sequels;

	while (sequel && sequel->host != host)
		sequel = sequel->next;
	return sequel;
}

static struct sequel *claim_sequel(DIR *host)
{
	struct sequel *sequel;

	for (sequel = sequels; sequel; sequel = sequel->next)
		if (atomic_compare_exchange_strong(&sequel->host, &(DIR *){ NULL }, host))
			return sequel;
	sequel = malloc(sizeof(*sequel));
	if (!sequel)
		return NULL;
	sequel->host = host;
	sequel->next = sequels;
	while (!atomic_compare_exchange_weak(&sequels, &sequel->next, sequel))
		;
	return sequel;
}

static struct sequel *begin_sequel(DIR *host)
{
	DIR *ours = tree_open_beside(dirfd(host));
	struct sequel *sequel = ours ? claim_sequel(host) : NULL;

	if (sequel)
		sequel->ours = ours;
	else if (ours)
		REAL(closedir)(ours);
	return sequel;
}

static void end_sequel(const DIR *host)
{
	struct sequel *sequel = host ? find_sequel(host) : NULL;

	if (sequel) {
		REAL(closedir)(sequel->ours);
		sequel->host = NULL;
	}
}

static struct dirent *next_of_ours(DIR *host)
{
	struct sequel *sequel = find_sequel(host) ?: begin_sequel(host);
	struct dirent *entry;

	while (sequel && (entry = REAL(readdir)(sequel->ours)))
		if (tree_adds_entry(dirfd(host), entry->d_name))
			return entry;
	return NULL;
}

static struct dirent *next_entry(DIR *folder)
{
	int saved_errno = errno;
	struct dirent *entry;

	errno = 0;
	entry = REAL(readdir)(folder);
	if (!entry && errno)
		return NULL;
	if (!entry)
		entry = next_of_ours(folder);
	errno = saved_errno;
	return entry;
}

EXPORT struct dirent *readdir(DIR *folder)
{
	return next_entry(folder);
}

EXPORT struct dirent64 *readdir64(DIR *folder)
{
	return (struct dirent64 *)next_entry(folder);
}

static size_t entry_size(const struct dirent *entry)
{
	return offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1;
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define READDIR_R_HOOK(name, type)                                                         \
	EXPORT int name(DIR *folder, struct type *buf, struct type **result)               \
	{                                                                                  \
		int err = REAL(name)(folder, buf, result);                                 \
		const struct dirent *entry = err || *result ? NULL : next_of_ours(folder); \
                                                                                           \
		if (entry)                                                                 \
			*result = memcpy(buf, entry, entry_size(entry));                   \
		return err;                                                                \
	}

READDIR_R_HOOK(readdir_r, dirent)
READDIR_R_HOOK(readdir64_r, dirent64)

EXPORT void rewinddir(DIR *folder)
{
	end_sequel(folder);
	REAL(rewinddir)(folder);
}

EXPORT void seekdir(DIR *folder, long position)
{
	end_sequel(folder);
	REAL(seekdir)(folder, position);
}

EXPORT int closedir(DIR *folder)
{
	end_sequel(folder);
	return REAL(closedir)(folder);
}

typedef int entry_filter(const struct dirent *entry);
typedef int entry_order(const struct dirent **a, const struct dirent **b);

static bool append_entry(struct dirent ***list, int count, const struct dirent *entry)
{
	struct dirent **longer = reallocarray(*list, count + 1, sizeof(struct dirent *));

	if (!longer)
		return false;
	*list = longer;
	longer[count] = calloc(1, sizeof(*entry));
	return longer[count] && memcpy(longer[count], entry, entry_size(entry));
}

/* Adds ours to the `count` entries of the host's in `list`. On failure it frees them all. */
static int scan_ours(int dir, DIR *ours, struct dirent ***list, int count, entry_filter *filter)
{
	for (const struct dirent *entry; (entry = REAL(readdir)(ours));) {
		if (!tree_adds_entry(dir, entry->d_name) || (filter && !filter(entry)))
			continue;
		if (!append_entry(list, count, entry)) {
			while (count)
				free((*list)[--count]);
			free(*list);
			return -1;
		}
		count++;
	}
	return count;
}

static int compare_entries(const void *a, const void *b, void *order)
{
	return (*(entry_order **)order)((const struct dirent **)a, (const struct dirent **)b);
}

/* libc lists the folder by calls that no preload sees. */
static int scan(int dir, const char *path, struct dirent ***list, entry_filter *filter,
		entry_order *order)
{
	int count = REAL(scandirat)(dir, REDIRECT_AT(dir, path), list, filter, order);
	int saved_errno = errno, fd;
	DIR *ours;

	if (count < 0)
		return count;
	fd = REAL(openat)(dir, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	ours = fd >= 0 && REDIRECT_AT(dir, path) == path ? tree_open_beside(fd) : NULL;
	if (ours) {
		count = scan_ours(fd, ours, list, count, filter);
		REAL(closedir)(ours);
		if (count > 1 && order)
			qsort_r(*list, count, sizeof(struct dirent *), compare_entries, &order);
	}
	if (fd >= 0)
		REAL(close)(fd);
	errno = count < 0 ? ENOMEM : saved_errno;
	return count;
}

#define SCANDIR_HOOKS(scandir, scandirat, type)                                              \
	EXPORT int scandirat(int dir, const char *path, struct type ***list,                 \
			     int (*filter)(const struct type *),                             \
			     int (*order)(const struct type **, const struct type **))       \
	{                                                                                    \
		return scan(dir, path, (struct dirent ***)list, (entry_filter *)filter,      \
			    (entry_order *)order);                                           \
	}                                                                                    \
	EXPORT int scandir(const char *path, struct type ***list,                            \
			   int (*filter)(const struct type *),                               \
			   int (*order)(const struct type **, const struct type **))         \
	{                                                                                    \
		return scan(AT_FDCWD, path, (struct dirent ***)list, (entry_filter *)filter, \
			    (entry_order *)order);                                           \
	}

SCANDIR_HOOKS(scandir, scandirat, dirent)
SCANDIR_HOOKS(scandir64, scandirat64, dirent64)
