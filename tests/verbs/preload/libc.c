/* The C library's other ways to a path or an interface. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/emu.h"
#include "wire/addr.h"

#define DEV "/sys/class/infiniband/mlx5_0"

START_TEST(folders_can_be_scanned_and_globbed)
{
	struct dirent **entries;
	glob_t found;

	emu_start("--nic mlx5 --nic hns");
	ck_assert_int_eq(scandir("/sys/class/infiniband", &entries, NULL, alphasort), 4);
	ck_assert_str_eq(entries[3]->d_name, "mlx5_0");
	ck_assert_int_eq(glob("/sys/class/infiniband/*/device/net/*", 0, NULL, &found), 0);
	ck_assert_int_eq(found.gl_pathc, 2);
	ck_assert_str_eq(found.gl_pathv[1], DEV "/device/net/lo:1");
}
END_TEST

START_TEST(a_resolved_path_can_be_used_again)
{
	char path[PATH_MAX];

	emu_start("--nic mlx5");
	ck_assert_str_eq(realpath(DEV "/device", path), "/sys/devices/pcie000:00/e000:00:01.0");
	ck_assert_str_eq(realpath(DEV "/device", NULL), path);
	ck_assert_ptr_nonnull(fopen(xasprintf("%s/vendor", path), "r"));
}
END_TEST

static long read_number(int fd)
{
	char text[32] = "";

	ck_assert_int_gt(read(fd, text, sizeof(text) - 1), 0);
	return strtol(text, NULL, 10);
}

START_TEST(an_open_counter_is_read_afresh_from_its_start)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	char text[32] = "";

	emu_start("--nic mlx5");
	struct rig_dev *dev = rig_open(NULL);
	struct rig_pair pair = rig_pair(dev, dev, &config);
	int fd = open(DEV "/ports/1/hw_counters/rx_write_requests", O_RDONLY);

	for (int writes = 0; writes < 2; writes++) {
		ck_assert_int_eq(lseek(fd, 0, SEEK_SET), 0);
		ck_assert_int_eq(read_number(fd), writes);
		rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	}
	ck_assert_int_eq(pread(fd, text, sizeof(text), 0), 2);
	ck_assert_str_eq(text, "2\n");
}
END_TEST

static struct ifaddrs *interface_with(struct ifaddrs *list, const void *gid)
{
	struct gid addr;

	for (; list; list = list->ifa_next)
		if (list->ifa_addr && gid_from_sockaddr(list->ifa_addr, &addr, NULL) &&
		    gid_equal(&addr, gid))
			break;
	return list;
}

START_TEST(an_interface_carries_each_address)
{
	struct ibv_gid_entry entry;
	struct ifaddrs *list;

	emu_start("--nic mlx5 --nic hns");
	struct rig_dev *dev = rig_open("hns_0");

	ck_assert_int_eq(getifaddrs(&list), 0);
	struct ifaddrs *found = interface_with(list, &dev->gid);

	ck_assert_ptr_nonnull(found);
	ck_assert_str_eq(found->ifa_name, "lo:2");
	ck_assert_int_eq(found->ifa_flags & (IFF_UP | IFF_LOOPBACK), IFF_UP);
	RIG_OK(ibv_query_gid_ex(dev->context, RIG_PORT, dev->gid_index, &entry, 0));
	ck_assert_int_eq(if_nametoindex(found->ifa_name), entry.ndev_ifindex);
	freeifaddrs(list);

	setenv("RNICEMU_SOCKET", "", true);
	ck_assert_int_eq(getifaddrs(&list), 0);
	ck_assert_ptr_null(interface_with(list, &dev->gid));
}
END_TEST

START_TEST(hns_makes_address_handles_for_all_its_gids)
{
	emu_start("--nic hip09");
	struct rig_dev *dev = rig_open(NULL);

	for (int index = 0; index < 4; index++) {
		struct ibv_ah_attr attr = rig_path(dev, dev);

		attr.grh.sgid_index = index;
		RIG_OK(ibv_query_gid(dev->context, RIG_PORT, index, &attr.grh.dgid));
		RIG_NEW(ibv_create_ah(dev->pd, &attr));
	}
}
END_TEST

START_TEST(other_calls_keep_their_mode_and_errno)
{
	struct stat st;

	emu_start("--nic mlx5");
	ck_assert_int_eq(chdir(emu_dir()), 0);
	umask(0);
	errno = EDOM;
	ck_assert_int_eq(fstat(open("new", O_CREAT | O_WRONLY, 0641), &st), 0);
	ck_assert_int_eq(st.st_mode, S_IFREG | 0641);
	ck_assert_int_eq(access(DEV, R_OK), 0);
	ck_assert_int_eq(errno, EDOM);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("host");

	ADD_TEST(suite, folders_can_be_scanned_and_globbed);
	ADD_TEST(suite, a_resolved_path_can_be_used_again);
	ADD_TEST(suite, an_open_counter_is_read_afresh_from_its_start);
	ADD_TEST(suite, an_interface_carries_each_address);
	ADD_TEST(suite, hns_makes_address_handles_for_all_its_gids);
	ADD_TEST(suite, other_calls_keep_their_mode_and_errno);
	return suite;
}
