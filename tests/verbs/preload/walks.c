/* Listings and walks of sysfs. What libc itself does on the tree's real folders is the reference.
 */
#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/emu.h"

#define SLOT "/sys/devices/pcie000:00/e000:00:01.0"
#define PORT "/sys/class/infiniband/mlx5_0/ports/1"

static char *root;
static FILE *transcript;
static bool steers;

static void start(void)
{
	emu_start("--nic mlx5,gid_tbl_len=6");
	ck_assert_int_eq(access(SLOT, F_OK), 0);
	root = xasprintf("%s.root", getenv("RNICEMU_SOCKET"));
}

static int count_entries(DIR *folder, const char *name)
{
	int count = 0;

	errno = EDOM;
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += !strcmp(entry->d_name, name);
	ck_assert_int_eq(errno, EDOM);
	return count;
}

static const struct {
	const char *folder, *entry;
} shared[] = {
	{ "/dev", "infiniband" },
	{ "/sys/bus/pci/devices", "e000:00:01.0" },
	{ "/sys/bus/pci/drivers", "mlx5_core" },
	{ "/sys/class", "infiniband_verbs" },
	{ "/sys/class/misc", "rdma_cm" },
	{ "/sys/class/net", "lo:1" },
	{ "/sys/devices", "pcie000:00" },
};

START_TEST(a_shared_folder_lists_our_entry_once)
{
	const char *path = shared[_i].folder, *name = shared[_i].entry;
	struct dirent **entries;
	int count, matches = 0;
	struct stat st;
	glob_t found;
	DIR *folder;

	start();
	folder = fdopendir(open(path, O_RDONLY | O_DIRECTORY));
	ck_assert_int_eq(count_entries(folder, name), 1);
	ck_assert_int_eq(count_entries(folder, name), 0);
	rewinddir(folder);
	ck_assert_int_eq(count_entries(folder, name), 1);
	rewinddir(folder);
	ck_assert_int_eq(count_entries(folder, ".."), 1);
	ck_assert_int_eq(fstatat(dirfd(folder), name, &st, 0), 0);
	ck_assert(S_ISDIR(st.st_mode));
	ck_assert_int_eq(closedir(folder), 0);

	count = scandir(path, &entries, NULL, alphasort);
	for (int i = 0; i < count; i++) {
		matches += !strcmp(entries[i]->d_name, name);
		ck_assert(!i || strcmp(entries[i - 1]->d_name, entries[i]->d_name) < 0);
	}
	ck_assert_int_eq(matches, 1);

	ck_assert_int_eq(glob(xasprintf("%s/[%c]%s", path, *name, name + 1), 0, NULL, &found), 0);
	ck_assert_int_eq(found.gl_pathc, 1);
	ck_assert_int_eq(chdir(path), 0);
	ck_assert_int_eq(access(name, R_OK), 0);
}
END_TEST

static int record(const char *path, const struct stat *st, int type, struct FTW *place)
{
	size_t skipped = strncmp(path, root, strlen(root)) ? 0 : strlen(root);
	char cwd[PATH_MAX];

	fprintf(transcript, "%s %s type %d level %d inode %ju in %s\n", path + skipped,
		path + place->base, type, place->level, (uintmax_t)st->st_ino,
		getcwd(cwd, sizeof(cwd)));
	if (steers && !strcmp(path + place->base, "gid_attrs"))
		return FTW_SKIP_SUBTREE;
	return steers && strstr(path, "/hw_counters/") ? FTW_SKIP_SIBLINGS : 0;
}

static char *walk_with_nftw(const char *path, int flags)
{
	size_t size;
	char *text;

	transcript = open_memstream(&text, &size);
	steers = flags & FTW_ACTIONRETVAL;
	ck_assert_int_eq(nftw(path, record, 16, flags), 0);
	fclose(transcript);
	return text;
}

static void check_same_lines(char *actual, char *expected)
{
	ck_assert_int_gt(emu_count_lines(expected, "/ports/1/phys_state"), 0);
	while (actual || expected) {
		const char *line = strsep(&actual, "\n"), *expected_line = strsep(&expected, "\n");

		ck_assert_pstr_eq(line, expected_line);
	}
}

static const int nftw_flags[] = {
	FTW_PHYS,
	FTW_PHYS | FTW_DEPTH,
	FTW_PHYS | FTW_CHDIR,
	FTW_PHYS | FTW_CHDIR | FTW_DEPTH,
	FTW_PHYS | FTW_ACTIONRETVAL,
	FTW_PHYS | FTW_MOUNT,
	0,
};

START_TEST(nftw_does_what_libc_does)
{
	const char *path = nftw_flags[_i] ? SLOT "/" : PORT;

	start();
	check_same_lines(walk_with_nftw(path, nftw_flags[_i]),
			 walk_with_nftw(xasprintf("%s%s", root, path), nftw_flags[_i]));
}
END_TEST

START_TEST(nftw_goes_from_the_host_s_folders_into_ours)
{
	char *text;

	start();
	text = walk_with_nftw("/sys/class", FTW_PHYS | FTW_MOUNT);
	ck_assert_int_eq(
		emu_count_lines(text, "/sys/class/infiniband/mlx5_0 mlx5_0 type 4 level 2"), 1);
	ck_assert_int_eq(emu_count_lines(text, "/sys/class/net/lo lo type 4 level 2"), 1);
}
END_TEST

static int stop_at_state(const char *path, const struct stat *st, int type)
{
	return !strcmp(path, PORT "/state") && type == FTW_F ? 42 : 0;
}

START_TEST(ftw_ends_with_what_its_callback_returns)
{
	start();
	ck_assert_int_eq(ftw(PORT, stop_at_state, 4), 42);
	ck_assert_int_eq(ftw(PORT "/none", stop_at_state, 4), -1);
	ck_assert_int_eq(errno, ENOENT);
}
END_TEST

static const int fts_options[] = { FTS_PHYSICAL, FTS_PHYSICAL | FTS_NOCHDIR, FTS_LOGICAL };

START_TEST(fts_has_our_paths_and_present_values)
{
	char *paths[] = { PORT, NULL }, state[32] = "";
	int entries = 0;
	FTS *walk;

	start();
	emu_command("fault port=down");
	walk = fts_open(paths, fts_options[_i], NULL);
	for (FTSENT *entry; (entry = fts_read(walk)); entries++) {
		ck_assert_int_eq(strncmp(entry->fts_path, PORT, strlen(PORT)), 0);
		ck_assert_int_eq(entry->fts_pathlen, strlen(entry->fts_path));
		if (entry->fts_info == FTS_D)
			ck_assert_ptr_nonnull(fts_children(walk, 0));
		if (!strcmp(entry->fts_path, PORT "/state"))
			ck_assert_int_gt(read(open(entry->fts_accpath, O_RDONLY), state, 31), 0);
	}
	ck_assert_int_eq(fts_close(walk), 0);
	ck_assert_str_eq(state, "1: DOWN\n");
	/* A folder comes twice. */
	ck_assert_int_eq(entries,
			 strtol(emu_shell(NULL, "(find " PORT "; find " PORT " -type d) | wc -l"),
				NULL, 10));
}
END_TEST

START_TEST(a_stream_is_read_afresh_after_a_rewind)
{
	char line[32];
	FILE *stream;

	start();
	stream = fopen(PORT "/state", "r");
	setvbuf(stream, NULL, _IONBF, 0);
	emu_command("fault port=down");
	rewind(stream);
	ck_assert_str_eq(fgets(line, sizeof(line), stream), "1: DOWN\n");
	emu_command("fault port=up");
	ck_assert_int_eq(fseek(stream, 0, SEEK_SET), 0);
	ck_assert_str_eq(fgets(line, sizeof(line), stream), "4: ACTIVE\n");
}
END_TEST

START_TEST(the_attributes_of_an_empty_gid_open_and_cannot_be_read)
{
	char line[32];
	FILE *stream;
	int fd;

	start();
	fd = open(PORT "/gid_attrs/types/5", O_RDONLY | O_CLOEXEC);
	ck_assert_int_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
	ck_assert_int_eq(read(fd, line, sizeof(line)), -1);
	ck_assert_int_eq(errno, EINVAL);
	stream = fopen(PORT "/gid_attrs/ndevs/4", "r");
	errno = 0;
	ck_assert_ptr_null(fgets(line, sizeof(line), stream));
	ck_assert_int_eq(errno, EINVAL);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("walks");

	ADD_ROWS(suite, a_shared_folder_lists_our_entry_once, shared);
	ADD_ROWS(suite, nftw_does_what_libc_does, nftw_flags);
	ADD_TEST(suite, nftw_goes_from_the_host_s_folders_into_ours);
	ADD_TEST(suite, ftw_ends_with_what_its_callback_returns);
	ADD_ROWS(suite, fts_has_our_paths_and_present_values, fts_options);
	ADD_TEST(suite, a_stream_is_read_afresh_after_a_rewind);
	ADD_TEST(suite, the_attributes_of_an_empty_gid_open_and_cannot_be_read);
	return suite;
}
