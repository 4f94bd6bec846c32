/* A GID table that changes, and a device that goes and comes back. The events are Linux's. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/verbs/cm/ids.h"
#include "tools/lib/rnicemu/fault.h"

#define PORT 7471
#define GID_FILE "/sys/class/infiniband/nic/ports/1/gid%s/%d"

static const char *const models[] = { "mlx5", "hns" };

static void check_write(struct rig_dev *from, struct rig_dev *to)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(from, to, &config);

	rig_fill(pair.a->buf.data, 5000, 1);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 5000);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, 5000, 1);
}

/* Returns the accepted id. */
static struct rdma_cm_id *connect_to(struct rdma_cm_id *listener, struct rdma_cm_id **client)
{
	struct rdma_cm_id *server;

	*client = routed_id(RDMA_PS_TCP, nic_address("nic"), PORT);
	give_qp(*client);
	CM_OK(rdma_connect(*client, NULL));
	server = expect_request(listener).event.id;
	give_qp(server);
	CM_OK(rdma_accept(server, NULL));
	expect_event(*client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_event(server, RDMA_CM_EVENT_ESTABLISHED, 0);
	return server;
}

START_TEST(a_container_s_table_starts_at_its_first_gid)
{
	struct ibv_gid_entry entries[8];
	struct rdma_cm_id *client;
	struct rig_dev *dev;

	emu_start("--nic %s,name=nic,first_gid=4", models[_i]);
	dev = rig_open("nic");
	ck_assert_int_eq(ibv_query_gid_ex(dev->context, RIG_PORT, 3, entries, 0), ENODATA);
	ck_assert_int_eq(ibv_query_gid_table(dev->context, entries, ARRAY_SIZE(entries), 0), 4);
	for (int i = 0; i < 4; i++)
		ck_assert_int_eq(entries[i].gid_index, 4 + i);
	ck_assert_str_eq(emu_shell(NULL, "cat " GID_FILE " " GID_FILE, "s", 3, "_attrs/types", 7),
			 "0000:0000:0000:0000:0000:0000:0000:0000\nRoCE v2\n");
	check_write(dev, dev);
	connect_to(listening_id(RDMA_PS_TCP, "::", PORT), &client);
	ck_assert_int_eq(query_qp(client).ah_attr.grh.sgid_index, 7);
}
END_TEST

START_TEST(a_port_that_drops_its_gids_says_so_for_each)
{
	struct ibv_gid_entry entry;
	struct rig_dev *dev;
	const char *addr;

	emu_start("--nic %s,name=nic", models[_i]);
	dev = rig_open("nic");
	addr = nic_address("nic");
	emu_command("fault port=down,gids=drop");
	rig_expect_event(dev, IBV_EVENT_PORT_ERR);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(rig_expect_event(dev, IBV_EVENT_GID_CHANGE).element.port_num, 1);
	ck_assert_int_eq(ibv_query_gid_ex(dev->context, RIG_PORT, 3, &entry, 0), ENODATA);
	RIG_OK(ibv_query_gid_ex(dev->context, RIG_PORT, 1, &entry, 0));
	ck_assert_str_eq(emu_shell(NULL, "! cat " GID_FILE " 2>/dev/null", "_attrs/types", 3), "");
	CM_FAILS(rdma_bind_addr(new_id(RDMA_PS_TCP), address(addr, PORT)), EADDRNOTAVAIL);

	emu_command("fault port=up");
	rig_expect_event(dev, IBV_EVENT_PORT_ACTIVE);
	for (int i = 0; i < 2; i++)
		rig_expect_event(dev, IBV_EVENT_GID_CHANGE);
	ck_assert(!rig_readable(dev->context->async_fd, 0));
	ck_assert_str_eq(emu_shell(NULL, "cat " GID_FILE " " GID_FILE, "_attrs/types", 3, "s", 4),
			 "RoCE v2\n0000:0000:0000:0000:0000:0000:0000:0000\n");
	check_write(dev, dev);
}
END_TEST

static int device_count(void)
{
	int count;

	ibv_free_device_list(RIG_NEW(ibv_get_device_list(&count)));
	return count;
}

START_TEST(a_removed_device_ends_its_contexts_for_good)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_comp_channel *channel;
	struct ibv_async_event event;
	struct rig_dev *dev, *other;
	struct rig_pair pair;
	struct ibv_cq *cq;
	void *cq_context;

	emu_start("--nic %s,name=nic --nic mlx5,name=other", models[_i]);
	dev = rig_open("nic");
	other = rig_open("other");
	config.attr.timeout = 8;
	pair = rig_pair(other, dev, &config);
	channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	emu_command("fault device=remove,nic=nic");

	rig_expect_event(dev, IBV_EVENT_DEVICE_FATAL);
	CM_FAILS(ibv_get_async_event(dev->context, &event), EIO);
	CM_FAILS(ibv_get_cq_event(channel, &cq, &cq_context), EIO);
	ck_assert_int_eq(device_count(), 1);
	ck_assert_str_eq(emu_shell(NULL, "ls /sys/class/infiniband /dev/infiniband | xargs"),
			 "/dev/infiniband: rdma_cm uverbs1 /sys/class/infiniband: other\n");
	ck_assert_int_eq(json_array_size(emu_json("show qps --json")), 1);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_expect(pair.a->cq, IBV_WC_RETRY_EXC_ERR);

	emu_command("fault device=add");
	ck_assert_int_eq(device_count(), 2);
	check_write(other, rig_open("nic"));
	ck_assert(!rig_readable(other->context->async_fd, 0));
	/* The old context's doorbells and handles reach nothing of the new device's. */
	rig_post_op(pair.b, IBV_WR_RDMA_WRITE, 8);
	ck_assert_ptr_null(ibv_alloc_pd(dev->context));
	ck_assert_int_eq(errno, EIO);
	ck_assert_int_eq(ibv_destroy_qp(pair.b->qp), EIO);
	emu_expect_line("the device was removed");
	rig_expect_empty(pair.b->cq);
	RIG_OK(ibv_close_device(dev->context));
}
END_TEST

START_TEST(ids_on_a_removed_device_get_its_event_and_a_wildcard_listens_on)
{
	struct rdma_cm_id *wildcard, *ids[3];

	emu_start("--nic %s,name=nic", models[_i]);
	wildcard = listening_id(RDMA_PS_TCP, "::", PORT);
	ids[0] = listening_id(RDMA_PS_TCP, nic_address("nic"), PORT + 1);
	ids[1] = connect_to(wildcard, &ids[2]);
	emu_command("fault device=remove");
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		expect_event(ids[i], RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	expect_no_event(wildcard);
	CM_FAILS(rdma_listen(ids[0], 1), ENXIO);

	emu_command("fault --clear");
	listening_id(RDMA_PS_TCP, nic_address("nic"), PORT + 1);
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		CM_OK(rdma_destroy_id(ids[i]));
	connect_to(wildcard, &ids[2]);
}
END_TEST

static const char *const recoveries[][2] = {
	{ "fatal=device", "device=add" },
	{ "fatal=device,for=1ms", NULL },
	{ "device=remove,for=1us", NULL },
};

START_TEST(a_device_comes_back_as_a_new_one)
{
	struct rdma_cm_id *listener;
	struct rig_dev *dev;

	emu_start("--nic mlx5,name=nic");
	dev = rig_open("nic");
	listener = listening_id(RDMA_PS_TCP, nic_address("nic"), PORT);
	RIG_OK(rnicemu_fault(dev->context, recoveries[_i][0]));
	rig_expect_event(dev, IBV_EVENT_DEVICE_FATAL);
	if (recoveries[_i][1]) {
		expect_no_event(listener);
		emu_command("fault %s", recoveries[_i][1]);
	}
	expect_event(listener, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	for (struct rig_timer t = rig_timer(rig_patience); !device_count();)
		ck_assert(rig_tick(&t));
	ck_assert_int_eq(ibv_get_device_index(rig_find("nic")), 1);
	dev = rig_open("nic");
	check_write(dev, dev);
	ck_assert_int_eq(json_array_size(json_object_get(emu_json("fault --json"), "rules")), 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hotplug");

	ADD_ROWS(suite, a_container_s_table_starts_at_its_first_gid, models);
	ADD_ROWS(suite, a_port_that_drops_its_gids_says_so_for_each, models);
	ADD_ROWS(suite, a_removed_device_ends_its_contexts_for_good, models);
	ADD_ROWS(suite, ids_on_a_removed_device_get_its_event_and_a_wildcard_listens_on, models);
	ADD_ROWS(suite, a_device_comes_back_as_a_new_one, recoveries);
	return suite;
}
