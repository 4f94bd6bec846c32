/* NFS over RDMA: both halves of rpcrdma. Version 4 needs no daemon, once the export is known. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/nfsd/export.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tools/regress/kernel/consumer.h"
#include "tools/regress/kernel/system.h"

#define SERVER "/proc/fs/nfsd"
#define TUNABLES "/proc/sys/sunrpc"
#define MOUNT_POINT "/run/regress/nfs"
#define PORT "20049"
#define DOMAIN "regress"
#define NO_EXPIRY "2147483647"
#define LEAST_GRACE_SECONDS "10"
#define LISTED_FILES 300

/* These are the answers that rpc.mountd would give, before the kernel asks. */
static void export_image_folder(void)
{
	write_text("/proc/net/rpc/auth.unix.ip/channel",
		   "nfsd " ADDRESS " " NO_EXPIRY " " DOMAIN "\n");
	write_text("/proc/net/rpc/auth.unix.gid/channel", "0 " NO_EXPIRY " 1 0\n");
	write_text("/proc/net/rpc/nfsd.export/channel",
		   text_of(DOMAIN " " IMAGE_FOLDER " " NO_EXPIRY " %d 65534 65534 0\n",
			   NFSEXP_INSECURE_PORT | NFSEXP_NOSUBTREECHECK | NFSEXP_FSID));
	write_text("/proc/net/rpc/nfsd.fh/channel",
		   DOMAIN " 1 \\x00000000 " NO_EXPIRY " " IMAGE_FOLDER "\n");
}

static void start_server(void)
{
	write_text(SERVER "/max_block_size", "1048576\n");
	write_text(SERVER "/nfsv4gracetime", LEAST_GRACE_SECONDS "\n");
	write_text(SERVER "/versions", "-3 +4\n");
	write_text(SERVER "/portlist", "rdma " PORT "\n");
	write_text(SERVER "/threads", "4\n");
	/* A kernel that has no way to track its clients refuses this. */
	try_write(SERVER "/v4_end_grace", "Y\n");
	export_image_folder();
}

/* The server stays for the next case, since each start may cost a grace period. */
static void start_target(const struct settings *settings)
{
	mount_once("nfsd", SERVER);
	/* Tunables outlast a case, so each of those that a mode sets has its default here. */
	set_attributes(TUNABLES, "rdma_max_inline_read=4096 rdma_max_inline_write=4096 "
				 "rdma_pad_optimize=0 svc_rdma/max_req_size=4096");
	set_attributes(TUNABLES, settings->target);
	write_text(TUNABLES "/svc_rdma/max_requests", text_of("%u", settings->depth ?: 16));
	if (!read_number(SERVER "/threads"))
		start_server();
}

static const char *connect_initiator(const struct settings *settings)
{
	const char *options = text_of("proto=rdma,port=" PORT ",addr=" ADDRESS
				      ",clientaddr=" ADDRESS ",sec=sys,%s",
				      settings->initiator ?: "vers=4.2");

	/* Since 6.12 a client may find that its server is local, and leave the network out. */
	try_write("/sys/module/nfs/parameters/localio_enabled", "N");
	write_text(TUNABLES "/rdma_slot_table_entries", text_of("%u", settings->depth ?: 16));
	make_folder(MOUNT_POINT);
	CHECKED(mount(ADDRESS ":/", MOUNT_POINT, "nfs4", 0, options));
	return MOUNT_POINT "/" IMAGE_NAME;
}

static void disconnect(void)
{
	WAIT_FOR(!umount(MOUNT_POINT), text_of("the file system to unmount (%s)", strerror(errno)));
}

static void stop_server(void)
{
	write_text(SERVER "/threads", "0\n");
}

/* Names have every length, so entries end with every amount of padding. */
static const char *listed_name(unsigned int number)
{
	return text_of("%0*u", 3 + (int)(number % (NAME_MAX - 3)), number);
}

static void check_listing(void)
{
	bool seen[LISTED_FILES] = { 0 };
	unsigned int count = 0;
	DIR *folder;

	make_folder(IMAGE_FOLDER "/listed");
	for (unsigned int i = 0; i < LISTED_FILES; i++)
		close(CHECKED(creat(text_of(IMAGE_FOLDER "/listed/%s", listed_name(i)), 0600)));
	folder = RIG_NEW(opendir(MOUNT_POINT "/listed"));
	for (const struct dirent *entry; (entry = readdir(folder));) {
		unsigned long number = strtoul(entry->d_name, NULL, 10);

		if (entry->d_name[0] == '.')
			continue;
		if (number >= LISTED_FILES || seen[number] ||
		    strcmp(entry->d_name, listed_name(number)) != 0)
			rig_fail("READDIR gives '%s', which is wrong or repeated", entry->d_name);
		seen[number] = true;
		count++;
	}
	closedir(folder);
	if (count != LISTED_FILES)
		rig_fail("READDIR gives %u of %d names", count, LISTED_FILES);
}

static void check_link(const char *path, const char *expected, const char *what)
{
	char text[PATH_MAX];
	size_t length = CHECKED(readlink(path, text, sizeof(text)));

	if (length != strlen(expected))
		rig_fail("%s of %zu bytes gives %zu", what, strlen(expected), length);
	rig_check_same(what, text, expected, length);
}

/* A second name keeps the client from answering out of its cache. */
static void check_link_of_length(size_t length)
{
	const char *made = text_of(IMAGE_FOLDER "/made-%zu", length);
	const char *read = text_of(IMAGE_FOLDER "/read-%zu", length);
	char text[PATH_MAX] = "";

	rig_fill(text, length, length);
	CHECKED(symlink(text, text_of(MOUNT_POINT "/%s", basename(made))));
	check_link(made, text, "SYMLINK");
	CHECKED(symlink(text, read));
	check_link(text_of(MOUNT_POINT "/%s", basename(read)), text, "READLINK");
	CHECKED(unlink(made));
	CHECKED(unlink(read));
}

void sweep_nfs_metadata(struct disk *disk)
{
	static const size_t lengths[] = { 1, 2, 3, 4, 1021, 3801, 3902, 4003, 4092, 4093, 4094 };

	check_listing();
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		check_link_of_length(lengths[i]);
}

static const struct mode modes[] = {
	{ "v4.0", { .initiator = "vers=4.0" } },
	{ "nconnect", { .initiator = "vers=4.1,nconnect=2" } },
	{ "inline-1k", { .target = "rdma_max_inline_read=1024 rdma_max_inline_write=1024" } },
	{ "inline-64k",
	  { .target = "rdma_max_inline_read=65536 rdma_max_inline_write=65536 "
		      "svc_rdma/max_req_size=65536" } },
	{ 0 },
};

const struct consumer nfs_consumer = {
	.name = "nfs",
	.modules = "nfsd nfsv4 rpcrdma",
	.rdma_modules = "rpcrdma",
	.least_depth = 4,
	.most_depth = 128,
	.outlives_device = true,
	.modes = modes,
	.start_target = start_target,
	.connect = connect_initiator,
	.disconnect = disconnect,
	.stop_server = stop_server,
};
