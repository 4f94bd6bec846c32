/* ftw, nftw and fts, which libc builds on calls that no preload sees. */
#include "verbs/preload/host/path.h"

#include <errno.h>
#include <fts.h>
#include <ftw.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

_Static_assert(sizeof(struct stat) == sizeof(struct stat64) && sizeof(FTS) == sizeof(FTS64) &&
		       sizeof(FTSENT) == sizeof(FTSENT64),
	       "each 64 form is the same function as the plain one");

/* A walk that can reach the tree is made here instead, of the calls that the preload redirects. */
struct walk {
	__nftw_func_t visit;
	__ftw_func_t visit_plainly; /* in its place, for ftw() */
	int flags;
	int start;    /* the folder in which the walk was called */
	dev_t device; /* of the first entry */
	void *seen;   /* a tsearch() tree of the folders so far, where links are followed */
	char path[PATH_MAX];
};

static int report(struct walk *walk, const struct stat *st, int type, struct FTW place)
{
	if (walk->visit)
		return walk->visit(walk->path, st, type, &place);
	return walk->visit_plainly(walk->path, st, type == FTW_SLN ? FTW_NS : type);
}

static int compare_files(const void *a, const void *b)
{
	const struct stat *x = a, *y = b;

	if (x->st_dev != y->st_dev)
		return x->st_dev < y->st_dev ? -1 : 1;
	return (x->st_ino > y->st_ino) - (x->st_ino < y->st_ino);
}

/* 1 for a folder that the walk has not been in, 0 for one that it has, and -1 on failure. */
static int note_folder(struct walk *walk, const struct stat *st)
{
	struct stat *copy;

	if (walk->flags & FTW_PHYS)
		return 1;
	if (tfind(st, &walk->seen, compare_files))
		return 0;
	copy = malloc(sizeof(*copy));
	if (copy && tsearch(memcpy(copy, st, sizeof(*copy)), &walk->seen, compare_files))
		return 1;
	free(copy);
	return -1;
}

/* With FTW_CHDIR, goes to the folder that the first `length` bytes of the path name. */
static int enter(struct walk *walk, int length)
{
	char after = walk->path[length];
	int err;

	if (!(walk->flags & FTW_CHDIR))
		return 0;
	walk->path[length] = '\0';
	err = fchdir(walk->start) || (length && chdir(walk->path)) ? -1 : 0;
	walk->path[length] = after;
	return err;
}

static bool asks_for(const struct walk *walk, int result, int action)
{
	return walk->flags & FTW_ACTIONRETVAL && result == action;
}

static int walk_entry(struct walk *walk, struct FTW place);

static int walk_children(struct walk *walk, struct dirent **names, int count, int level)
{
	size_t length = strlen(walk->path);
	struct FTW place = { .base = (int)length + 1, .level = level };
	int result = 0;

	for (int i = 0; !result && i < count; i++) {
		const char *name = names[i]->d_name;

		if (place.base + strlen(name) >= sizeof(walk->path)) {
			errno = ENAMETOOLONG;
			return -1;
		}
		stpcpy(stpcpy(walk->path + length, "/"), name);
		result = walk_entry(walk, place);
	}
	walk->path[length] = '\0';
	return asks_for(walk, result, FTW_SKIP_SIBLINGS) ? 0 : result;
}

static int is_child(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int walk_folder(struct walk *walk, const struct stat *st, struct FTW place)
{
	struct dirent **names;
	int result = 0, count = scandirat(walk->start, walk->path, &names, is_child, NULL);

	if (count < 0)
		return errno == EACCES ? report(walk, st, FTW_DNR, place) : -1;
	if (!(walk->flags & FTW_DEPTH))
		result = report(walk, st, FTW_D, place);
	if (!result)
		result = walk_children(walk, names, count, place.level + 1);
	if (!result && walk->flags & FTW_DEPTH)
		result = enter(walk, (int)strlen(walk->path)) ?: report(walk, st, FTW_DP, place);
	while (count)
		free(names[--count]);
	free(names);
	return result;
}

/* The FTW_ type of the entry, or -1. */
static int examine(const struct walk *walk, struct stat *st, int level)
{
	int link_flag = walk->flags & FTW_PHYS ? AT_SYMLINK_NOFOLLOW : 0;

	if (!fstatat(walk->start, walk->path, st, link_flag)) {
		if (S_ISDIR(st->st_mode))
			return FTW_D;
		return S_ISLNK(st->st_mode) ? FTW_SL : FTW_F;
	}
	if (errno != EACCES && errno != ENOENT && errno != ELOOP)
		return -1;
	if (!link_flag && !fstatat(walk->start, walk->path, st, AT_SYMLINK_NOFOLLOW))
		return FTW_SLN;
	return level ? FTW_NS : -1;
}

/* The tree counts as a part of the file system that it stands in for. */
static bool is_other_mount(const struct walk *walk, const struct stat *st)
{
	struct tree_path buf;

	return walk->flags & FTW_MOUNT && st->st_dev != walk->device &&
	       tree_redirect(walk->start, walk->path, &buf) == walk->path;
}

static int walk_entry(struct walk *walk, struct FTW place)
{
	struct stat st = { 0 };
	int result, type = examine(walk, &st, place.level);

	if (type < 0 || enter(walk, place.base))
		return -1;
	if (!place.level)
		walk->device = st.st_dev;
	if (type != FTW_NS && is_other_mount(walk, &st))
		return 0;
	if (type != FTW_D)
		result = report(walk, &st, type, place);
	else if ((result = note_folder(walk, &st)) > 0)
		result = walk_folder(walk, &st, place);
	return asks_for(walk, result, FTW_SKIP_SUBTREE) ? 0 : result;
}

static int walk_from(const char *path, struct walk *walk)
{
	size_t length = strlen(path);
	const char *slash;
	int result, error;

	while (length > 1 && path[length - 1] == '/')
		length--;
	if (length >= sizeof(walk->path)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	memcpy(walk->path, path, length);
	slash = strrchr(walk->path, '/');
	walk->start = AT_FDCWD;
	if (walk->flags & FTW_CHDIR && (walk->start = open(".", O_PATH | O_CLOEXEC)) < 0)
		return -1;
	result =
		walk_entry(walk, (struct FTW){ .base = slash ? (int)(slash + 1 - walk->path) : 0 });
	error = errno;
	if (enter(walk, 0))
		result = -1;
	if (walk->start >= 0)
		close(walk->start);
	tdestroy(walk->seen, free);
	errno = error;
	return asks_for(walk, result, FTW_SKIP_SIBLINGS) ? 0 : result;
}

#define WALK_HOOKS(size)                                                                        \
	EXPORT int nftw##size(const char *path, __nftw##size##_func_t visit, int folders,       \
			      int flags)                                                        \
	{                                                                                       \
		if (!tree_is_reached_from(AT_FDCWD, path))                                      \
			return REAL(nftw##size)(path, visit, folders, flags);                   \
		return walk_from(path, &(struct walk){ (__nftw_func_t)visit, .flags = flags }); \
	}                                                                                       \
	EXPORT int ftw##size(const char *path, __ftw##size##_func_t visit, int folders)         \
	{                                                                                       \
		if (!tree_is_reached_from(AT_FDCWD, path))                                      \
			return REAL(ftw##size)(path, visit, folders);                           \
		return walk_from(path, &(struct walk){ .visit_plainly = (__ftw_func_t)visit }); \
	}

WALK_HOOKS()
WALK_HOOKS(64)

/*
 * fts is given our paths under the root. All its entries share one buffer for their paths, so the
 * entry that the program has is pointed past the root, and back before libc sees it again.
 */
static void move_path(FTSENT *entry, ptrdiff_t by)
{
	if (entry->fts_accpath == entry->fts_path)
		entry->fts_accpath += by;
	entry->fts_path += by;
	entry->fts_pathlen -= by;
}

/* The length of the root if the walk is now below it, or else 0. */
static ptrdiff_t root_length(const FTS *walk)
{
	struct tree_path root;
	size_t length = tree_join("/", &root) ? strlen(root.text) : 0;

	return length && !strncmp(walk->fts_path, root.text, length) ? (ptrdiff_t)length - 1 : 0;
}

static bool show_root(FTS *walk)
{
	FTSENT *entry = walk->fts_cur;
	bool hidden = entry && entry->fts_path != walk->fts_path &&
		      entry->fts_path - walk->fts_path == root_length(walk);

	if (hidden)
		move_path(entry, walk->fts_path - entry->fts_path);
	return hidden;
}

static FTSENT *read_entry(FTS *walk)
{
	FTSENT *entry;

	show_root(walk);
	entry = REAL(fts_read)(walk);
	if (entry)
		move_path(entry, root_length(walk));
	return entry;
}

static FTSENT *list_children(FTS *walk, int options)
{
	bool was_hidden = show_root(walk);
	FTSENT *children = REAL(fts_children)(walk, options);

	if (was_hidden)
		move_path(walk->fts_cur, root_length(walk));
	return children;
}

typedef int entry_order(const FTSENT **a, const FTSENT **b);

static FTS *open_walk(char *const *paths, int options, entry_order *order)
{
	struct tree_path *bufs;
	size_t count = 0;
	bool any = false;
	char **actual;
	FTS *walk;

	for (struct tree_path buf; paths[count]; count++)
		any |= tree_redirect(AT_FDCWD, paths[count], &buf) != paths[count];
	if (!any)
		return REAL(fts_open)(paths, options, order);
	bufs = calloc(count, sizeof(*bufs));
	actual = calloc(count + 1, sizeof(*actual));
	for (size_t i = 0; bufs && actual && i < count; i++)
		actual[i] = (char *)tree_redirect(AT_FDCWD, paths[i], &bufs[i]);
	walk = bufs && actual ? REAL(fts_open)(actual, options, order) : NULL;
	free(bufs);
	free(actual);
	return walk;
}

#define FTS_HOOKS(size)                                                              \
	EXPORT FTS##size *fts##size##_open(                                          \
		char *const *paths, int options,                                     \
		int (*order)(const FTSENT##size **, const FTSENT##size **))          \
	{                                                                            \
		return (FTS##size *)open_walk(paths, options, (entry_order *)order); \
	}                                                                            \
	EXPORT FTSENT##size *fts##size##_read(FTS##size *walk)                       \
	{                                                                            \
		return (FTSENT##size *)read_entry((FTS *)walk);                      \
	}                                                                            \
	EXPORT FTSENT##size *fts##size##_children(FTS##size *walk, int options)      \
	{                                                                            \
		return (FTSENT##size *)list_children((FTS *)walk, options);          \
	}

FTS_HOOKS()
FTS_HOOKS(64)
