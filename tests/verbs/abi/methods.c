/* The native ioctl methods. The expected errors are those of Linux 6.12's uverbs_ioctl.c. */
#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/support/emu.h"

#define NO_SUCH_ID 0x77
#define NO_SUCH_HANDLE 1000

struct request {
	struct ib_uverbs_ioctl_hdr *header;
	struct rig_dev *dev;
};

static struct request request_new(struct rig_dev *dev, uint16_t object, uint16_t method)
{
	struct ib_uverbs_ioctl_hdr *header = xzalloc(4096);

	header->length = sizeof(*header);
	header->object_id = object;
	header->method_id = method;
	header->driver_id = RDMA_DRIVER_MLX5;
	return (struct request){ header, dev };
}

static struct ib_uverbs_attr *add(struct request req, uint16_t id, uint16_t length, uint64_t data)
{
	struct ib_uverbs_attr *attr = &req.header->attrs[req.header->num_attrs++];

	req.header->length += sizeof(*attr);
	*attr = (struct ib_uverbs_attr){ .attr_id = id, .len = length };
	attr->flags = UVERBS_ATTR_F_MANDATORY;
	attr->data = data;
	return attr;
}

static int call(struct request req)
{
	return ioctl(req.dev->context->cmd_fd, RDMA_VERBS_IOCTL, req.header) ? errno : 0;
}

static uint32_t count_objects(struct rig_dev *dev, uint16_t object)
{
	struct request req = request_new(dev, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES);
	uint32_t handles[16], count;

	add(req, UVERBS_ATTR_INFO_OBJECT_ID, sizeof(uint64_t), object);
	add(req, UVERBS_ATTR_INFO_TOTAL_HANDLES, sizeof(count), (uintptr_t)&count);
	add(req, UVERBS_ATTR_INFO_HANDLES_LIST, sizeof(handles), (uintptr_t)handles);
	RIG_OK(call(req));
	return count;
}

static struct rig_dev *open_mlx5(void)
{
	emu_start("--nic mlx5");
	return rig_open(NULL);
}

static const char *const models[] = { "connectx4", "connectx5", "hip09" };

/* libibverbs falls back to a write() command only after EPROTONOSUPPORT, which is logged. */
START_TEST(the_libraries_take_no_fallback)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_gid_entry gids[8];
	struct rig_dev *dev;
	struct request unknown;
	struct rig_pair pair;

	emu_start("--nic %s", models[_i]);
	dev = rig_open(NULL);
	for (int kind = 0; kind < RIG_KINDS; kind++)
		RIG_OK(rig_kinds[kind].destroy(RIG_NEW(rig_kinds[kind].make(dev))));
	if (dev->attr.max_mw)
		RIG_OK(ibv_dealloc_mw(RIG_NEW(ibv_alloc_mw(dev->pd, IBV_MW_TYPE_1))));
	ck_assert_int_eq(ibv_query_gid_table(dev->context, gids, ARRAY_SIZE(gids), 0), 4);
	pair = rig_pair(dev, dev, &config);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 100);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);

	unknown = request_new(dev, UVERBS_OBJECT_PD, NO_SUCH_ID);
	unknown.header->driver_id = _i == 2 ? RDMA_DRIVER_HNS : RDMA_DRIVER_MLX5;
	ck_assert_int_eq(call(unknown), EPROTONOSUPPORT);
	emu_expect_log("no method %#x", NO_SUCH_ID);
	ck_assert_int_eq(emu_count_lines(emu_log(), "no-such-method"), 1);
}
END_TEST

/* libibverbs passes optional flags on only if the native GET_CONTEXT has said that it may. */
START_TEST(a_region_with_relaxed_ordering_carries_data)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;
	struct rig_dev *dev;

	emu_start("--nic %s", models[_i]);
	dev = rig_open(NULL);
	pair = rig_pair(dev, dev, &config);
	pair.b->buf = rig_buf(dev, 4096, RIG_ACCESS | IBV_ACCESS_RELAXED_ORDERING);
	rig_fill(pair.a->buf.data, 100, 1);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 100);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, 100, 1);
}
END_TEST

/* With static UARs, libmlx5 has no such page to give. */
START_TEST(libmlx5_has_uar_objects)
{
	struct rig_dev *dev = open_mlx5(), *other = rig_open(NULL);
	struct mlx5dv_devx_uar *uars[] = {
		RIG_NEW(mlx5dv_devx_alloc_uar(dev->context, MLX5DV_UAR_ALLOC_TYPE_NC)),
		RIG_NEW(mlx5dv_devx_alloc_uar(dev->context, MLX5DV_UAR_ALLOC_TYPE_BF)),
		RIG_NEW(mlx5dv_devx_alloc_uar(other->context, MLX5DV_UAR_ALLOC_TYPE_NC)),
	};

	for (size_t i = 0; i < ARRAY_SIZE(uars); i++)
		ck_assert_uint_ne(uars[i]->page_id, uars[(i + 1) % ARRAY_SIZE(uars)]->page_id);
}
END_TEST

START_TEST(mlx5_answers_its_own_queries)
{
	struct rig_dev *dev = open_mlx5();
	struct ibv_pd *imported = RIG_NEW(ibv_import_pd(dev->context, dev->pd->handle));
	struct mlx5dv_pd numbers[2];
	struct mlx5dv_port port = { .flags = UINT64_MAX };

	RIG_OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { dev->pd, &numbers[0] } },
			       MLX5DV_OBJ_PD));
	RIG_OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { imported, &numbers[1] } },
			       MLX5DV_OBJ_PD));
	ck_assert_uint_eq(numbers[1].pdn, numbers[0].pdn);
	RIG_OK(mlx5dv_query_port(dev->context, RIG_PORT, &port));
	ck_assert_uint_eq(port.flags, 0);
	ck_assert_int_eq(mlx5dv_query_port(dev->context, RIG_PORT + 1, &port), EINVAL);
}
END_TEST

/* The places of the attributes in xrc_target(). */
enum {
	AT_HANDLE,
	AT_XRCD,
	AT_USER_HANDLE,
	AT_CAP,
	AT_TYPE,
	AT_RESP_CAP,
	AT_QPN,
};

static uint32_t cap[8], granted[8], qpn;

/* Of all QPs, this one alone needs nothing of the provider. */
static struct request xrc_target(struct rig_dev *dev)
{
	struct ibv_xrcd_init_attr init = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = -1
	};
	struct request req = request_new(dev, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE);
	struct request list = request_new(dev, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES);
	uint32_t xrcd, count;

	RIG_NEW(ibv_open_xrcd(dev->context, &init));
	add(list, UVERBS_ATTR_INFO_OBJECT_ID, sizeof(uint64_t), UVERBS_OBJECT_XRCD);
	add(list, UVERBS_ATTR_INFO_TOTAL_HANDLES, sizeof(count), (uintptr_t)&count);
	add(list, UVERBS_ATTR_INFO_HANDLES_LIST, sizeof(xrcd), (uintptr_t)&xrcd);
	RIG_OK(call(list));
	add(req, UVERBS_ATTR_CREATE_QP_HANDLE, 0, 0);
	add(req, UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, 0, xrcd);
	add(req, UVERBS_ATTR_CREATE_QP_USER_HANDLE, sizeof(uint64_t), 0);
	add(req, UVERBS_ATTR_CREATE_QP_CAP, sizeof(struct ib_uverbs_qp_cap), (uintptr_t)cap);
	add(req, UVERBS_ATTR_CREATE_QP_TYPE, sizeof(uint64_t), IB_UVERBS_QPT_XRC_TGT);
	add(req, UVERBS_ATTR_CREATE_QP_RESP_CAP, sizeof(granted), (uintptr_t)granted);
	add(req, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, sizeof(qpn), (uintptr_t)&qpn);
	return req;
}

enum change {
	UNCHANGED,
	OTHER_DRIVER,
	RESERVED_HEADER,
	WRONG_LENGTH,
	UNKNOWN_OPTIONAL,
	UNKNOWN_MANDATORY,
	REPEATED,
	MISSING,
	MISSING_DOMAIN,
	RESERVED_ATTRIBUTE,
	SHORT_INPUT,
	LONG_OUTPUT,
	NEWER_STRUCT,
	NEWER_STRUCT_IN_USE,
	HANDLE_WITH_LENGTH,
	DEAD_HANDLE,
	NEGATIVE_HANDLE,
	NEEDLESS_PD,
	UNKNOWN_FLAG,
	FLAG_OF_UD,
	BAD_EVENT_FILE,
	UNMAPPED_INPUT,
	UNMAPPED_OUTPUT,
};

static const struct {
	int error;
	const char *name;
} changes[] = {
	[UNCHANGED] = { 0, NULL },
	[OTHER_DRIVER] = { EINVAL, "wrong-driver" },
	[RESERVED_HEADER] = { EPROTONOSUPPORT, "no-such-method" },
	[WRONG_LENGTH] = { EINVAL, "malformed-command" },
	[UNKNOWN_OPTIONAL] = { 0, NULL },
	[UNKNOWN_MANDATORY] = { EPROTONOSUPPORT, "no-such-method" },
	[REPEATED] = { EINVAL, "attribute-repeated" },
	[MISSING] = { EINVAL, "missing-attribute" },
	[MISSING_DOMAIN] = { ENOENT, "missing-object" },
	[RESERVED_ATTRIBUTE] = { EINVAL, "reserved-field" },
	[SHORT_INPUT] = { EINVAL, "attribute-length" },
	[LONG_OUTPUT] = { EINVAL, "attribute-length" },
	[NEWER_STRUCT] = { 0, NULL },
	[NEWER_STRUCT_IN_USE] = { EOPNOTSUPP, "attribute-too-new" },
	[HANDLE_WITH_LENGTH] = { EINVAL, "attribute-length" },
	[DEAD_HANDLE] = { ENOENT, "no-such-handle" },
	[NEGATIVE_HANDLE] = { EINVAL, "no-such-handle" },
	[NEEDLESS_PD] = { EINVAL, "object-not-for-qp-type" },
	[UNKNOWN_FLAG] = { EINVAL, "unknown-flags" },
	[FLAG_OF_UD] = { EINVAL, "create-flags-not-for-qp-type" },
	[BAD_EVENT_FILE] = { EBADF, "not-an-event-file" },
	[UNMAPPED_INPUT] = { EFAULT, "command-not-mapped" },
	[UNMAPPED_OUTPUT] = { EFAULT, "command-not-mapped" },
};

static void omit(struct ib_uverbs_attr *attr)
{
	*attr = (struct ib_uverbs_attr){ .attr_id = NO_SUCH_ID };
}

static void apply(struct request req, enum change change)
{
	struct ib_uverbs_attr *attrs = req.header->attrs;

	// clang-format off
	switch (change) {
	case UNCHANGED: break;
	case OTHER_DRIVER: req.header->driver_id = RDMA_DRIVER_HNS; break;
	case RESERVED_HEADER: req.header->reserved1 = 1; break;
	case WRONG_LENGTH: req.header->length++; break;
	case UNKNOWN_OPTIONAL: add(req, NO_SUCH_ID, 100, 0)->flags = 0; break;
	case UNKNOWN_MANDATORY: add(req, NO_SUCH_ID, 0, 0); break;
	case REPEATED: add(req, UVERBS_ATTR_CREATE_QP_USER_HANDLE, 8, 0); break;
	case MISSING: omit(&attrs[AT_USER_HANDLE]); break;
	case MISSING_DOMAIN: omit(&attrs[AT_XRCD]); break;
	case RESERVED_ATTRIBUTE: attrs[AT_TYPE].attr_data.reserved = 1; break;
	case SHORT_INPUT: attrs[AT_TYPE].len = 4; break;
	case LONG_OUTPUT: attrs[AT_QPN].len = 8; break;
	case NEWER_STRUCT: attrs[AT_CAP].len = sizeof(cap); break;
	case NEWER_STRUCT_IN_USE: attrs[AT_CAP].len = sizeof(cap); cap[7] = 1; break;
	case HANDLE_WITH_LENGTH: attrs[AT_XRCD].len = 4; break;
	case DEAD_HANDLE: attrs[AT_XRCD].data = NO_SUCH_HANDLE; break;
	case NEGATIVE_HANDLE: attrs[AT_XRCD].data_s64 = -1; break;
	case NEEDLESS_PD: add(req, UVERBS_ATTR_CREATE_QP_PD_HANDLE, 0, req.dev->pd->handle); break;
	case UNKNOWN_FLAG: add(req, UVERBS_ATTR_CREATE_QP_FLAGS, 8, UINT64_C(1) << 40); break;
	case FLAG_OF_UD:
		add(req, UVERBS_ATTR_CREATE_QP_FLAGS, 8, IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK);
		break;
	case BAD_EVENT_FILE: add(req, UVERBS_ATTR_CREATE_QP_EVENT_FD, 0, UINT64_MAX); break;
	case UNMAPPED_INPUT: attrs[AT_CAP].data = 16; break;
	case UNMAPPED_OUTPUT: attrs[AT_QPN].data = 16; break;
	}
	// clang-format on
}

START_TEST(attributes_are_checked_and_a_failure_leaves_no_object)
{
	struct rig_dev *dev = open_mlx5();
	struct request req = xrc_target(dev);

	apply(req, _i);
	ck_assert_int_eq(call(req), changes[_i].error);
	ck_assert_uint_eq(count_objects(dev, UVERBS_OBJECT_QP), !changes[_i].error);
	if (changes[_i].error) {
		emu_expect_log("%s", changes[_i].name);
		return;
	}
	ck_assert(req.header->attrs[AT_QPN].flags & UVERBS_ATTR_F_VALID_OUTPUT);
	ck_assert_uint_ne(qpn, 0);
}
END_TEST

static int new_event_file(struct rig_dev *dev)
{
	struct request req =
		request_new(dev, UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC);
	const struct ib_uverbs_attr *fd = add(req, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, 0, 0);

	RIG_OK(call(req));
	return (int)fd->data_s64;
}

START_TEST(an_object_raises_events_on_the_file_that_it_named)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = open_mlx5();
	int first = dev->context->async_fd, second = new_event_file(dev);
	struct rig_pair pair;

	dev->context->async_fd = second;
	config.own_srq = true;
	pair = rig_pair(dev, dev, &config);
	RIG_OK(ibv_modify_qp(pair.a->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			     IBV_QP_STATE));
	rig_expect_event(dev, IBV_EVENT_QP_LAST_WQE_REACHED);
	ck_assert(!rig_readable(first, 0));

	emu_command("fault port=down");
	rig_expect_event(dev, IBV_EVENT_PORT_ERR);
	dev->context->async_fd = first;
	rig_expect_event(dev, IBV_EVENT_PORT_ERR);

	dev->context->async_fd = STDERR_FILENO;
	ck_assert_ptr_null(ibv_create_cq(dev->context, 1, NULL, NULL, 0));
	ck_assert_int_eq(errno, EBADF);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("methods");

	ADD_ROWS(suite, the_libraries_take_no_fallback, models);
	ADD_ROWS(suite, a_region_with_relaxed_ordering_carries_data, models);
	ADD_TEST(suite, libmlx5_has_uar_objects);
	ADD_TEST(suite, mlx5_answers_its_own_queries);
	ADD_ROWS(suite, attributes_are_checked_and_a_failure_leaves_no_object, changes);
	ADD_TEST(suite, an_object_raises_events_on_the_file_that_it_named);
	return suite;
}
