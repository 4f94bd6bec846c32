/* NETLINK_RDMA from a plain socket and from the libraries. The answers expected are Linux's. */
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/emu.h"

#define NLDEV(command) RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_##command)
#define SEQUENCE 77
/* Of Linux 6.12. */
#define GROUP_NOTIFY 4
#define CMD_MONITOR 28
#define ATTR_EVENT_TYPE 102

struct reply {
	struct nlmsghdr header;
	uint8_t payload[8192];
};

static int open_socket(void)
{
	struct sockaddr_nl name = { .nl_family = AF_NETLINK };
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);

	ck_assert_int_eq(bind(fd, (struct sockaddr *)&name, sizeof(name)), 0);
	return fd;
}

/* A negative device or port is left out. */
static void ask(int fd, uint16_t type, uint16_t flags, int device, int port)
{
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	size_t length = NLMSG_HDRLEN + 8 * ((device >= 0) + (port >= 0));
	struct {
		struct nlmsghdr header;
		struct {
			struct nlattr attr;
			uint32_t value;
		} attrs[2];
	} request = { { length, type, NLM_F_REQUEST | flags, .nlmsg_seq = SEQUENCE },
		      { { { 8, RDMA_NLDEV_ATTR_DEV_INDEX }, device },
			{ { 8, RDMA_NLDEV_ATTR_PORT_INDEX }, port } } };

	ck_assert_int_eq(
		sendto(fd, &request, length, 0, (struct sockaddr *)&kernel, sizeof(kernel)),
		length);
}

static struct reply next_reply(int fd)
{
	struct sockaddr_nl from = { .nl_pid = 1 };
	socklen_t size = sizeof(from);
	struct reply reply;
	ssize_t length;

	ck_assert(rig_readable(fd, rig_patience));
	length = recvfrom(fd, &reply, sizeof(reply), 0, (struct sockaddr *)&from, &size);
	ck_assert_int_eq(length, reply.header.nlmsg_len);
	ck_assert(size == sizeof(from) && from.nl_family == AF_NETLINK && !from.nl_pid);
	return reply;
}

static const void *attribute(const struct reply *reply, uint16_t type)
{
	const struct nlattr *attr;

	for (size_t at = 0; at < reply->header.nlmsg_len - NLMSG_HDRLEN;
	     at += NLA_ALIGN(attr->nla_len)) {
		attr = (const void *)(reply->payload + at);
		if (attr->nla_type == type)
			return attr + 1;
	}
	ck_abort_msg("there is no attribute %u", type);
	return NULL;
}

static void expect_outcome(int fd, uint16_t type, int error)
{
	struct reply reply = next_reply(fd);
	int found;

	memcpy(&found, reply.payload, sizeof(found));
	ck_assert_int_eq(reply.header.nlmsg_type, type);
	ck_assert_int_eq(reply.header.nlmsg_seq, SEQUENCE);
	ck_assert_int_eq(found, -error);
}

START_TEST(a_reply_is_for_the_socket_s_port_and_comes_before_its_ack)
{
	struct sockaddr_nl name;
	struct reply reply;
	int fd;

	emu_start("--nic mlx5 --nic hns");
	fd = open_socket();
	ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) }),
			 0);
	ck_assert_int_eq(name.nl_family, AF_NETLINK);
	ask(fd, NLDEV(GET), NLM_F_ACK, 1, -1);
	reply = next_reply(fd);
	ck_assert_int_eq(reply.header.nlmsg_pid, name.nl_pid);
	ck_assert_str_eq(attribute(&reply, RDMA_NLDEV_ATTR_DEV_NAME), "hns_0");
	expect_outcome(fd, NLMSG_ERROR, 0);
}
END_TEST

static const struct {
	uint16_t type, flags;
	int device, port, error;
} refused[] = {
	{ NLDEV(GET), 0, -1, -1, EINVAL },
	{ NLDEV(GET), 0, 1, -1, EINVAL },
	{ NLDEV(PORT_GET), 0, 0, -1, EINVAL },
	{ NLDEV(PORT_GET), 0, 0, 2, EINVAL },
	{ NLDEV(PORT_GET), NLM_F_DUMP, -1, -1, EINVAL },
	{ NLDEV(RES_QP_GET), 0, 0, 1, EINVAL },
	{ NLDEV(RES_QP_GET), NLM_F_DUMP, -1, -1, EINVAL },
	{ NLDEV(GET_CHARDEV), 0, 0, -1, EINVAL },
	{ NLDEV(DELLINK), 0, 0, -1, EPERM },
	{ RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, 1000), 0, 0, -1, EINVAL },
	{ RDMA_NL_GET_TYPE(RDMA_NL_IWCM, 1), 0, -1, -1, EINVAL },
};

START_TEST(a_bad_request_gets_its_error)
{
	int fd;

	emu_start("--nic mlx5");
	fd = open_socket();
	ask(fd, refused[_i].type, refused[_i].flags, refused[_i].device, refused[_i].port);
	expect_outcome(fd, refused[_i].flags ? NLMSG_DONE : NLMSG_ERROR, refused[_i].error);
}
END_TEST

START_TEST(wrong_lengths_leave_the_socket_working)
{
	struct {
		struct nlmsghdr header;
		struct nlattr attr;
	} request = { { 0, NLDEV(GET), NLM_F_REQUEST, .nlmsg_seq = SEQUENCE },
		      { 200, RDMA_NLDEV_ATTR_DEV_INDEX } };
	const uint32_t lengths[] = { 0, 15, 21, UINT32_MAX, sizeof(request) };
	int fd;

	emu_start("--nic mlx5");
	fd = open_socket();
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		request.header.nlmsg_len = lengths[i];
		ck_assert_int_eq(write(fd, &request, sizeof(request)), sizeof(request));
	}
	/* Only the last is a whole message, and its attribute is not. */
	expect_outcome(fd, NLMSG_ERROR, EINVAL);
	ask(fd, NLDEV(GET), 0, 0, -1);
	ck_assert_int_eq(next_reply(fd).header.nlmsg_type, NLDEV(GET));
}
END_TEST

START_TEST(a_dump_that_is_not_read_holds_up_nobody_and_loses_nothing)
{
	enum {
		DOMAINS = 10000 /* more than the socket's buffer holds */
	};
	struct rig_dev *devs[2];
	int fd, listed = 0;

	emu_start("--nic mlx5");
	for (size_t i = 0; i < ARRAY_SIZE(devs); i++)
		devs[i] = rig_open(NULL);
	for (int i = 0; i < DOMAINS; i++)
		RIG_NEW(ibv_alloc_pd(devs[i % 2]->context));
	fd = open_socket();
	ask(fd, NLDEV(RES_PD_GET), NLM_F_DUMP, 0, -1);
	ck_assert(rig_readable(fd, rig_patience));
	emu_command("show nics");
	for (struct reply reply; (reply = next_reply(fd)).header.nlmsg_type != NLMSG_DONE;) {
		const uint8_t *table = attribute(&reply, RDMA_NLDEV_ATTR_RES_PD);
		const struct nlattr *entry = (const void *)table;

		listed += (entry[-1].nla_len - NLA_HDRLEN) / entry->nla_len;
	}
	/* The rig has one for each context, and so may libmlx5. */
	ck_assert_int_ge(listed, DOMAINS + 2);
	ck_assert_int_le(listed, DOMAINS + 4);
}
END_TEST

START_TEST(a_monitor_hears_of_a_device_that_goes_and_comes)
{
	const int group = GROUP_NOTIFY;
	int fd, other;

	emu_start("--nic mlx5 --nic hns");
	fd = open_socket();
	other = open_socket();
	ck_assert_int_eq(setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)),
			 0);
	emu_command("fault device=remove,nic=mlx5_0,for=1ms");
	for (int added = 0; added < 2; added++) {
		struct reply reply = next_reply(fd);

		ck_assert_int_eq(RDMA_NL_GET_OP(reply.header.nlmsg_type), CMD_MONITOR);
		ck_assert_str_eq(attribute(&reply, RDMA_NLDEV_ATTR_DEV_NAME), "mlx5_0");
		ck_assert_int_eq(*(const uint8_t *)attribute(&reply, ATTR_EVENT_TYPE), !added);
		ck_assert_int_eq(*(const uint32_t *)attribute(&reply, RDMA_NLDEV_ATTR_DEV_INDEX),
				 added ? 2 : 0);
	}
	ck_assert(!rig_readable(other, 0));
}
END_TEST

/* sysfs has neither of these. */
START_TEST(libibverbs_learns_what_only_netlink_tells)
{
	emu_start("--nic mlx5 --nic hns");
	ck_assert_int_eq(ibv_get_device_index(rig_find("hns_0")), 1);
	ck_assert_int_eq(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("netlink");

	ADD_TEST(suite, a_reply_is_for_the_socket_s_port_and_comes_before_its_ack);
	ADD_ROWS(suite, a_bad_request_gets_its_error, refused);
	ADD_TEST(suite, wrong_lengths_leave_the_socket_working);
	ADD_TEST(suite, a_dump_that_is_not_read_holds_up_nobody_and_loses_nothing);
	ADD_TEST(suite, a_monitor_hears_of_a_device_that_goes_and_comes);
	ADD_TEST(suite, libibverbs_learns_what_only_netlink_tells);
	return suite;
}
