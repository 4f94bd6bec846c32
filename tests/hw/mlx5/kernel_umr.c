/*
 * UMR WQEs as Linux's mlx5_ib posts them. The words and bits are those of its mlx5_wqe_umr_ctrl_seg
 * and mlx5_ifc_mkc_bits, and the masks and flags those of its umr.c and wr.c.
 */
#include <errno.h>
#include <string.h>

#include "tests/hw/driver.h"
#include "tests/support/test.h"

enum {
	CHECK_QPN = 1 << 3,
	OFFSET_EN = 1 << 4,
	CHECK_NOT_FREE = 1 << 5,
	CHECK_FREE = 2 << 5,
	INLINE = 1 << 7,
};

enum {
	LEN = 1 << 0,
	TRANSLATION = LEN | 1 << 1 | 1 << 6,
	PD = 1 << 7,
	EN_RINVAL = 1 << 8,
	KEY = 1 << 13,
	QPN = 1 << 14,
	RW = 1 << 20,
	ACCESS = 0x1f << 17,
	FREE = 1 << 29,
	ENABLE = KEY | FREE | ACCESS | PD | TRANSLATION,
	FRWR = TRANSLATION | EN_RINVAL | KEY | ACCESS | 1 << 23 | FREE,
};

#define ALL_RIGHTS 0x7c
#define PRESENT 3
/* The most that mlx5_ib sends in one WQE. */
#define CHUNK (MiB - 64)

struct umr {
	uint32_t key, flags, mask;
	uint32_t size; /* of the entries, which start `list` */
	uint64_t offset;
	bool free;
	uint32_t rights, pd, qpn, page_shift;
	uint64_t iova, length;
};

static struct driver *driver;
static struct driver_qp *umr_qp, *kernel_qp, *user_qp;
static uint32_t umr_pd, umr_lkey, dma_lkey, source;

static uint32_t create(struct mkey_config config)
{
	struct refusal why;
	uint32_t key;

	config.title = "key";
	ck_assert_msg(!nic_create_mkey(driver->nic, &config, &key, &why), "%s", why.text);
	return key;
}

static uint32_t dma_mr(uint32_t pd)
{
	return create((struct mkey_config){ .mode = MKEY_PHYSICAL,
					    .valid = true,
					    .pd = pd,
					    .access = IBV_ACCESS_LOCAL_WRITE,
					    .length = KEY_LENGTH_ALL });
}

static uint32_t free_key(enum mkey_mode mode, uint32_t pd, uint32_t room)
{
	return create((struct mkey_config){ .mode = mode,
					    .flags = MKEY_CHANGEABLE,
					    .tag = 0x33,
					    .pd = pd,
					    .room = room,
					    .mtt.shift = 12 });
}

static void start(void)
{
	struct nic_config nic = driver_nic("connectx5");
	struct qp_config config;

	driver = driver_new(&nic);
	ck_assert_int_eq(nic_alloc_pd(driver->nic, &umr_pd, NULL), 0);
	config = driver_qp_config(driver);
	user_qp = driver_qp(driver, &config);
	config = driver_qp_config(driver);
	config.privileged = true;
	kernel_qp = driver_qp(driver, &config);
	config = driver_qp_config(driver);
	config.type = QP_LOCAL;
	config.pd = umr_pd;
	config.rq.depth = 0;
	config.privileged = config.manages_keys = true;
	umr_qp = driver_qp(driver, &config);
	umr_lkey = dma_mr(umr_pd);
	dma_lkey = dma_mr(driver->pd);
	source = driver_region(driver, (unsigned int[]){ 1 }, 1);
	memcpy(driver->memory.pages[1], "abcdefgh", 8);
}

static void put_words(void *to, const uint32_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memcpy((uint8_t *)to + 4 * i, &(uint32_t){ htobe32(words[i]) }, 4);
}

static void put_mtt(size_t index, uint64_t bus)
{
	put_words(driver->memory.list + 8 * index, (uint32_t[]){ bus >> 32, bus | PRESENT }, 2);
}

static void put_klm(size_t index, uint32_t length, uint32_t key, uint32_t address)
{
	put_words(driver->memory.list + 16 * index, (uint32_t[]){ length, key, 0, address }, 4);
}

static enum syndrome run(struct driver_qp *qp, struct umr umr)
{
	uint64_t offset = umr.offset / 16;
	const uint32_t words[36] = {
		[0] = 0x25,
		[2] = 8,
		[3] = umr.key,
		[4] = umr.flags << 24,
		[5] = umr.size / 16 << 16 | (offset & 0xffff),
		[7] = umr.mask,
		[8] = offset >> 16,
		[16] = umr.free << 30 | umr.rights << 8,
		[17] = (umr.qpn ? umr.qpn : 0xffffff) << 8 | (umr.key & 0xff),
		[19] = (umr.mask & EN_RINVAL ? 1 << 24 : 0) | umr.pd,
		[20] = umr.iova >> 32,
		[21] = umr.iova,
		[22] = umr.length >> 32,
		[23] = umr.length,
		[30] = umr.page_shift,
		[32] = umr.size,
		[33] = qp == umr_qp ? umr_lkey : dma_lkey,
		[35] = DRIVER_BUS(list),
	};
	uint8_t wqe[192];

	put_words(wqe, words, ARRAY_SIZE(words));
	if (umr.flags & INLINE)
		memcpy(wqe + 128, driver->memory.list, umr.size);
	driver_post(qp, wqe, 128 + (umr.flags & INLINE ? umr.size : 16));
	return driver_finish(qp);
}

static void succeed(struct driver_qp *qp, struct umr umr)
{
	ck_assert_msg(run(qp, umr) == SUCCESS, "%s", driver->host.last_line);
	ck_assert_msg(!driver->host.findings, "%s", driver->host.last_finding);
}

static void expect_error(struct driver_qp *qp, struct umr umr, const char *name)
{
	ck_assert_int_eq(run(qp, umr), BIND_ERROR);
	ck_assert_str_eq(driver->host.last_name, name);
}

static struct mkey_status status_of(uint32_t key)
{
	struct mkey_status status;

	ck_assert_int_eq(nic_query_mkey(driver->nic, key, &status, NULL), 0);
	return status;
}

static uint64_t bus_of(uint32_t key, uint64_t address)
{
	struct translation translation;
	struct refusal why;

	ck_assert_msg(!nic_translate(driver->nic, key, address, &translation, &why), "%s",
		      why.text);
	return translation.bus;
}

/* Pages 5 and 3, from byte 4092 on. Its padding is past the key's room. */
static uint32_t register_user_mr(uint32_t pd, uint32_t flags)
{
	uint32_t key = free_key(MKEY_MTT, umr_pd, 2);

	put_mtt(0, 5 * DRIVER_PAGE);
	put_mtt(1, 3 * DRIVER_PAGE);
	succeed(umr_qp, (struct umr){ .key = key,
				      .flags = CHECK_NOT_FREE | flags,
				      .mask = ENABLE,
				      .size = 64,
				      .rights = ALL_RIGHTS,
				      .pd = pd,
				      .page_shift = 12,
				      .iova = 0x7ffc,
				      .length = 8 });
	return key;
}

/* Newer kernels set the offset flag on every list. */
START_TEST(a_cached_key_moves_to_the_users_pd_and_back)
{
	uint32_t key, pd;

	start();
	key = register_user_mr(driver->pd, _i ? OFFSET_EN : 0);
	ck_assert_int_eq(driver_write(user_qp, source, 0, key, 0x7ffc, 8), SUCCESS);
	ck_assert_mem_eq(driver->memory.pages[5] + 4092, "abcd", 4);
	ck_assert_mem_eq(driver->memory.pages[3], "efgh", 4);

	ck_assert_int_eq(nic_alloc_pd(driver->nic, &pd, NULL), 0);
	succeed(umr_qp, (struct umr){ .key = key,
				      .flags = CHECK_FREE | INLINE,
				      .mask = ACCESS | PD,
				      .rights = 0x14,
				      .pd = pd });
	ck_assert_uint_eq(status_of(key).access, IBV_ACCESS_REMOTE_READ);
	ck_assert_uint_eq(bus_of(key, 0x8001), 3 * DRIVER_PAGE + 1);
	ck_assert_int_eq(nic_free_pd(driver->nic, pd, NULL), -EBUSY);
	succeed(umr_qp, (struct umr){ .key = key,
				      .flags = INLINE,
				      .mask = PD | FREE,
				      .free = true,
				      .pd = umr_pd });
	ck_assert(!status_of(key).valid);
	ck_assert_int_eq(nic_free_pd(driver->nic, pd, NULL), 0);
	expect_error(umr_qp,
		     (struct umr){ .key = key, .flags = CHECK_FREE | INLINE, .mask = ACCESS },
		     "key-not-valid");
}
END_TEST

/* The later parts lie past 2^16 octowords. The pages are in reverse order. */
START_TEST(a_region_of_gigabytes_comes_in_parts)
{
	const uint64_t pages = 3 * GiB / DRIVER_PAGE + 3, per_chunk = CHUNK / 8;
	struct umr umr = { .flags = CHECK_NOT_FREE,
			   .rights = ALL_RIGHTS,
			   .page_shift = 12,
			   .length = pages * DRIVER_PAGE };

	start();
	umr.key = free_key(MKEY_MTT, umr_pd, 1 << 20);
	umr.pd = driver->pd;
	for (uint64_t done = 0; done < pages; done += per_chunk) {
		uint64_t count = MIN(pages - done, per_chunk);

		ck_assert(!status_of(umr.key).valid);
		memset(driver->memory.list, 0, CHUNK);
		for (uint64_t i = 0; i < count; i++)
			put_mtt(i, (pages - done - i) * DRIVER_PAGE);
		umr.size = align_up(8 * count, 64);
		umr.offset = 8 * done;
		umr.flags |= done ? OFFSET_EN : 0;
		umr.mask = done + count == pages ? ENABLE : 0;
		succeed(umr_qp, umr);
	}
	ck_assert_uint_eq(status_of(umr.key).entries, pages);
	for (uint64_t page = 0; page < pages; page += per_chunk / 2)
		ck_assert_uint_eq(bus_of(umr.key, page * DRIVER_PAGE),
				  (pages - page) * DRIVER_PAGE);
	ck_assert_int_eq(driver_write(user_qp, source, 0, umr.key, (pages - 2) * DRIVER_PAGE, 8),
			 SUCCESS);
	ck_assert_mem_eq(driver->memory.pages[2], "abcdefgh", 8);
}
END_TEST

START_TEST(a_valid_key_takes_only_what_the_mask_names)
{
	uint32_t key;

	start();
	key = register_user_mr(driver->pd, 0);
	succeed(umr_qp, (struct umr){ .key = key, .flags = INLINE, .mask = RW });
	ck_assert_uint_eq(status_of(key).access, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
							 IBV_ACCESS_REMOTE_ATOMIC);
	put_mtt(0, 4 * DRIVER_PAGE);
	put_mtt(1, 8 * DRIVER_PAGE);
	succeed(umr_qp, (struct umr){ .key = key, .flags = CHECK_FREE | OFFSET_EN, .size = 64 });
	ck_assert_uint_eq(bus_of(key, 0x7ffc), 4 * DRIVER_PAGE + 0xffc);
	succeed(umr_qp, (struct umr){ .key = key,
				      .flags = CHECK_FREE | INLINE,
				      .mask = TRANSLATION,
				      .page_shift = 13,
				      .iova = 0x7ffc,
				      .length = 8 });
	ck_assert_uint_eq(bus_of(key, 0x7ffc), 4 * DRIVER_PAGE + 0x1ffc);
	ck_assert_uint_eq(bus_of(key, 0x8000), 8 * DRIVER_PAGE);

	/* An entry of zeros is not present, and does not lead to bus address 0. */
	memset(driver->memory.list, 0, 64);
	succeed(umr_qp, (struct umr){ .key = key, .flags = CHECK_FREE | OFFSET_EN, .size = 64 });
	ck_assert_int_eq(driver_write(user_qp, key, 0x8000, source, 0, 4), LOCAL_PROTECTION);
	expect_error(umr_qp,
		     (struct umr){ .key = key, .flags = CHECK_NOT_FREE | INLINE, .mask = KEY },
		     "key-still-valid");
}
END_TEST

static const struct {
	enum mkey_mode mode;
	uint32_t flags;
} fast_mrs[] = { { MKEY_MTT, INLINE }, { MKEY_MTT, 0 }, { MKEY_KLM, INLINE }, { MKEY_KLM, 0 } };

/* The mask is the same for both modes, and the padding is stale. */
START_TEST(a_consumer_registers_and_invalidates)
{
	uint32_t key;

	start();
	key = free_key(fast_mrs[_i].mode, driver->pd, 8) + 1;
	memset(driver->memory.list, 0x55, 64);
	if (fast_mrs[_i].mode == MKEY_MTT) {
		put_mtt(0, 5 * DRIVER_PAGE);
		put_mtt(1, 3 * DRIVER_PAGE);
	} else {
		put_klm(0, 4, dma_lkey, 5 * DRIVER_PAGE + 4092);
		put_klm(1, 100, dma_lkey, 3 * DRIVER_PAGE);
	}
	succeed(kernel_qp, (struct umr){ .key = key,
					 .flags = CHECK_NOT_FREE | fast_mrs[_i].flags,
					 .mask = FRWR,
					 .size = 64,
					 .rights = ALL_RIGHTS,
					 .page_shift = fast_mrs[_i].mode == MKEY_MTT ? 12 : 0,
					 .iova = 0x7ffc,
					 .length = 8 });
	ck_assert(status_of(key).flags & MKEY_INVALIDATABLE);
	ck_assert_int_eq(driver_write(kernel_qp, dma_lkey, DRIVER_PAGE, key, 0x7ffc, 8), SUCCESS);
	ck_assert_mem_eq(driver->memory.pages[5] + 4092, "abcd", 4);
	ck_assert_mem_eq(driver->memory.pages[3], "efgh", 4);
	succeed(kernel_qp, (struct umr){ .key = key, .flags = INLINE, .mask = FREE, .free = true });
	ck_assert(!status_of(key).valid);
	/* The pages may be another's by now. */
	expect_error(user_qp, (struct umr){ .key = key, .flags = INLINE, .mask = FREE },
		     "umr-physical-pages");
}
END_TEST

START_TEST(klms_change_at_an_offset)
{
	uint32_t key;

	start();
	key = free_key(MKEY_KLM, driver->pd, 8);
	for (int i = 0; i < 8; i++)
		put_klm(i, 10, dma_lkey, 1000 * i);
	succeed(kernel_qp, (struct umr){ .key = key, .mask = FRWR, .size = 128, .length = 80 });
	put_klm(0, 15, dma_lkey, 9000);
	succeed(kernel_qp,
		(struct umr){ .key = key, .flags = OFFSET_EN | INLINE, .size = 16, .offset = 64 });
	ck_assert_uint_eq(bus_of(key, 39), 3009);
	ck_assert_uint_eq(bus_of(key, 54), 9014);
	ck_assert_uint_eq(bus_of(key, 55), 5000);
	put_klm(0, 1, dma_lkey, 0);
	expect_error(
		kernel_qp,
		(struct umr){ .key = key, .flags = OFFSET_EN | INLINE, .size = 16, .offset = 64 },
		"page-list-too-short");
	ck_assert_uint_eq(bus_of(key, 54), 9014);
}
END_TEST

START_TEST(only_the_drivers_qp_crosses_pds)
{
	start();
	expect_error(
		kernel_qp,
		(struct umr){ .key = free_key(MKEY_MTT, umr_pd, 8), .flags = INLINE, .mask = KEY },
		"key-other-pd");
	expect_error(user_qp,
		     (struct umr){ .key = free_key(MKEY_KLM, driver->pd, 8),
				   .flags = INLINE,
				   .mask = PD,
				   .pd = umr_pd },
		     "key-other-pd");
	expect_error(umr_qp,
		     (struct umr){ .key = free_key(MKEY_MTT, umr_pd, 8),
				   .flags = INLINE,
				   .mask = PD,
				   .pd = 0x7777 },
		     "no-such-object");
}
END_TEST

START_TEST(a_users_klms_never_reach_the_bus)
{
	uint32_t key;

	start();
	key = free_key(MKEY_KLM, driver->pd, 8);
	put_klm(0, 8, RESERVED_LKEY, 0);
	succeed(user_qp,
		(struct umr){
			.key = key, .flags = INLINE, .mask = LEN | FREE, .size = 64, .length = 8 });
	succeed(kernel_qp,
		(struct umr){ .key = key, .flags = INLINE | OFFSET_EN, .size = 64, .offset = 64 });
	ck_assert_int_eq(driver_write(kernel_qp, key, 0, source, 0, 8), LOCAL_PROTECTION);
	expect_error(user_qp,
		     (struct umr){ .key = free_key(MKEY_MTT, driver->pd, 8),
				   .flags = INLINE,
				   .mask = LEN,
				   .size = 64 },
		     "umr-physical-pages");
}
END_TEST

START_TEST(a_list_is_held_to_the_room_and_to_a_bound)
{
	start();
	put_mtt(0, DRIVER_PAGE);
	expect_error(kernel_qp,
		     (struct umr){ .key = free_key(MKEY_MTT, driver->pd, 8),
				   .flags = OFFSET_EN,
				   .size = 64,
				   .offset = 64 },
		     "key-room");
	expect_error(umr_qp,
		     (struct umr){ .key = free_key(MKEY_MTT, umr_pd, UINT32_MAX),
				   .flags = OFFSET_EN,
				   .size = 64,
				   .offset = GiB },
		     "key-list-too-long");
}
END_TEST

/* A byte count of 0 stands for 2 GiB. */
START_TEST(a_huge_list_is_not_read)
{
	start();
	expect_error(umr_qp, (struct umr){ .key = free_key(MKEY_MTT, umr_pd, 8) },
		     "key-list-too-long");
}
END_TEST

/* These two are libmlx5's, on the plain KLM key that mlx5_ib makes for a window. */
START_TEST(a_bound_key_belongs_to_its_qp)
{
	struct umr bind = { .flags = INLINE | OFFSET_EN | CHECK_NOT_FREE,
			    .mask = FREE | KEY | QPN | LEN | ACCESS,
			    .size = 64,
			    .rights = ALL_RIGHTS,
			    .length = 8 };
	struct umr invalidate = { .flags = INLINE | OFFSET_EN | CHECK_QPN,
				  .mask = FREE | KEY | QPN,
				  .free = true };

	start();
	bind.key = invalidate.key = free_key(MKEY_KLM, driver->pd, 4);
	bind.qpn = user_qp->qpn;
	put_klm(0, 8, source, 100);
	succeed(user_qp, bind);
	succeed(user_qp, invalidate);
	succeed(user_qp, bind);
	expect_error(kernel_qp, invalidate, "window-other-qp");
	ck_assert_int_eq(driver_write(user_qp, source, 0, bind.key, 0, 8), SUCCESS);
	ck_assert_int_eq(nic_destroy_qp(driver->nic, user_qp->qpn, NULL), 0);
	ck_assert(!status_of(bind.key).valid);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5_ib's UMRs");

	test_add(suite, a_cached_key_moves_to_the_users_pd_and_back, 2);
	ADD_TEST(suite, a_region_of_gigabytes_comes_in_parts);
	ADD_TEST(suite, a_valid_key_takes_only_what_the_mask_names);
	ADD_ROWS(suite, a_consumer_registers_and_invalidates, fast_mrs);
	ADD_TEST(suite, klms_change_at_an_offset);
	ADD_TEST(suite, only_the_drivers_qp_crosses_pds);
	ADD_TEST(suite, a_users_klms_never_reach_the_bus);
	ADD_TEST(suite, a_list_is_held_to_the_room_and_to_a_bound);
	ADD_TEST(suite, a_huge_list_is_not_read);
	ADD_TEST(suite, a_bound_key_belongs_to_its_qp);
	return suite;
}
