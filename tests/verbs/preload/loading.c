/* A context works the same however libibverbs was loaded. This program is not linked to it. */
#include <dlfcn.h>
#include <infiniband/mlx5dv.h>
#include <rdma/rdma_cma.h>

#include "tests/support/topology.h"
#include "tests/verbs/preload/by_handle.h"

#define LOOK_UP(library, name) ((__typeof__(&(name)))RIG_NEW(dlsym(library, #name)))

/* A sanitizer's runtime ends a program that asks for deep binding. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CAN_BIND_DEEPLY 0
#elif defined(__has_feature)
#define CAN_BIND_DEEPLY !(__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define CAN_BIND_DEEPLY 1
#endif

static const struct loading loadings[] = {
	{ "libibverbs.so.1", RTLD_LAZY | RTLD_LOCAL, false },
	{ "libibverbs.so.1", RTLD_NOW | RTLD_LOCAL, true },
	{ "libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL, false },
	{ "librdmacm.so.1", RTLD_NOW | RTLD_LOCAL, true },
#if CAN_BIND_DEEPLY
	{ "libibverbs.so.1", RTLD_LAZY | RTLD_DEEPBIND, false },
	{ "librdmacm.so.1", RTLD_LAZY | RTLD_DEEPBIND, false },
#endif
};

static void *start(int row)
{
	emu_start("--nic hip08,name=hip08 --nic hip09,name=hip09 --nic mlx5,name=mlx5");
	return load_verbs(&loadings[row]);
}

/* On hns neither the arm nor the SRQ's receive leaves any trace but its doorbell. */
static void expect_event_through_srq(struct rig_dev *dev)
{
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_end *a = rig_end(dev, &config), *b;

	config.init.send_cq = RIG_NEW(ibv_create_cq(dev->context, 16, NULL, channel, 0));
	config.own_srq = dev->attr.max_srq;
	b = rig_end(dev, &config);
	rig_connect(a, b);
	RIG_OK(ibv_req_notify_cq(b->cq, 0));
	rig_post_recv(b, 0, 0, 8);
	rig_post_op(a, IBV_WR_SEND, 8);
	ck_assert_ptr_eq(rig_wait_cq_event(channel), b->cq);
	expect_done(b, IBV_WC_RECV);
	expect_done(a, IBV_WC_SEND);
}

/* Only the preload's wrappers can fail a post, and only they wake the daemon at once. */
static void expect_wrapped(struct rig_end *end)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, 8);
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_WRITE, &sge, 1);

	emu_command("fault fail=post_send,errno=EDOM");
	ck_assert_int_eq(rig_try_post(end, &wr), EDOM);
}

START_TEST(events_and_srqs_work)
{
	start(_i);
	expect_event_through_srq(rig_open("hip08"));
	expect_event_through_srq(rig_open("hip09"));
	expect_event_through_srq(rig_open("mlx5"));
	emu_expect_silence();
}
END_TEST

START_TEST(rules_fail_posts_and_refusals_are_explained)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	start(_i);
	struct rig_dev *dev = rig_open("hip09");

	ck_assert_ptr_null(ibv_create_cq(dev->context, 0, NULL, NULL, 0));
	emu_expect_line("ibv_create_cq: cqe 0");
	expect_wrapped(rig_pair(dev, dev, &config).a);
}
END_TEST

START_TEST(mlx5dv_works_by_handle)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	start(_i);
	void *libmlx5 = RIG_NEW(dlopen("libmlx5.so.1", loadings[_i].mode));
	struct rig_dev *dev = rig_adopt(RIG_NEW(LOOK_UP(libmlx5, mlx5dv_open_device)(
		rig_find("mlx5"), &(struct mlx5dv_context_attr){ 0 })));

	ck_assert_ptr_null(LOOK_UP(libmlx5, mlx5dv_create_cq)(
		dev->context, &(struct ibv_cq_init_attr_ex){ .cqe = 0 }, NULL));
	emu_expect_line("ibv_create_cq: 0 entries");
	config.init.send_ops_flags = rig_send_ops(IBV_QPT_RC);
	expect_wrapped(rig_pair(dev, dev, &config).a);
}
END_TEST

START_TEST(a_context_that_librdmacm_opens_works)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct loading loading = { "librdmacm.so.1", loadings[_i].mode, false };

	emu_start("--nic hip09");
	void *librdmacm = load_verbs(&loading);
	struct rig_dev *dev = rig_adopt(RIG_NEW(LOOK_UP(librdmacm, rdma_get_devices)(NULL))[0]);

	RIG_NEW(LOOK_UP(librdmacm, rdma_create_event_channel)());
	expect_event_through_srq(dev);
	expect_wrapped(rig_pair(dev, dev, &config).a);
}
END_TEST

START_TEST(a_lookup_finds_what_it_would_without_the_preload)
{
	Dl_info found;

	ck_assert_ptr_null(dlsym(RTLD_DEFAULT, "ibv_open_device"));
	ck_assert_ptr_nonnull(dlerror());
	void *library = load_verbs(&loadings[0]);

	ck_assert_ptr_null(dlsym(library, "mlx5dv_open_device"));
	ck_assert_ptr_nonnull(dlerror());
	/* This version takes other structs. */
	ck_assert(dladdr(dlvsym(library, "ibv_open_device", "IBVERBS_1.0"), &found));
	ck_assert_ptr_nonnull(strstr(found.dli_fname, "libibverbs"));
	ck_assert_ptr_null(dlerror());
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("loading");

	ADD_ROWS(suite, events_and_srqs_work, loadings);
	ADD_ROWS(suite, rules_fail_posts_and_refusals_are_explained, loadings);
	ADD_ROWS(suite, mlx5dv_works_by_handle, loadings);
	ADD_ROWS(suite, a_context_that_librdmacm_opens_works, loadings);
	ADD_TEST(suite, a_lookup_finds_what_it_would_without_the_preload);
	return suite;
}
