/* Keys by command: their modes, who may reach bus addresses, and the memory of their lists. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tests/hw/driver.h"
#include "tests/support/test.h"

static const char *const chips[] = { "connectx5", "hip09" };

static struct driver *driver;
static struct refusal why;

static void start(const char *model)
{
	struct nic_config config = driver_nic(model);

	driver = driver_new(&config);
	memcpy(driver->memory.pages[1], "abcdefgh", 8);
}

static struct driver_qp *new_qp(bool privileged)
{
	struct qp_config config = driver_qp_config(driver);

	config.privileged = privileged;
	return driver_qp(driver, &config);
}

static int try_create(struct mkey_config config, uint32_t *key)
{
	config.title = "key";
	config.pd = config.pd ? config.pd : driver->pd;
	config.access = ACCESS_RIGHTS;
	return nic_create_mkey(driver->nic, &config, key, &why);
}

static uint32_t create(struct mkey_config config)
{
	uint32_t key;

	ck_assert_msg(!try_create(config, &key), "%s", why.text);
	return key;
}

static void expect_refused(struct mkey_config config, int err, const char *name)
{
	uint32_t key;

	ck_assert_int_eq(try_create(config, &key), -err);
	ck_assert_str_eq(why.name, name);
}

START_TEST(a_physical_key_serves_its_own_pd)
{
	struct mkey_config config = {
		.mode = MKEY_PHYSICAL, .tag = 0x42, .valid = true, .length = KEY_LENGTH_ALL
	};
	struct driver_qp *qp;
	uint32_t key;

	start(chips[_i]);
	qp = new_qp(true);
	key = create(config);
	ck_assert_uint_eq(key & KEY_TAG_MASK, 0x42);
	ck_assert_int_eq(driver_write(qp, key, DRIVER_PAGE, key, 3 * DRIVER_PAGE, 8), SUCCESS);
	ck_assert_mem_eq(driver->memory.pages[3], "abcdefgh", 8);
	ck_assert_int_eq(nic_alloc_pd(driver->nic, &config.pd, &why), 0);
	ck_assert_int_eq(driver_write(qp, create(config), 0, key, 0, 8), LOCAL_PROTECTION);
	ck_assert_str_eq(driver->host.last_name, "key-other-pd");
}
END_TEST

START_TEST(the_reserved_lkey_is_local_and_privileged)
{
	uint32_t region;

	start(chips[_i]);
	region = driver_region(driver, (unsigned int[]){ 2 }, 1);
	ck_assert_int_eq(driver_write(new_qp(false), RESERVED_LKEY, DRIVER_PAGE, region, 0, 8),
			 LOCAL_PROTECTION);
	/* The QP is its own responder, so it fails before it hears the NAK. */
	ck_assert_int_eq(driver_write(new_qp(true), region, 0, RESERVED_LKEY, DRIVER_PAGE, 8),
			 FLUSHED);
	ck_assert_uint_eq(driver->host.events[IBV_EVENT_QP_ACCESS_ERR], 1);
	ck_assert_mem_eq(driver->memory.pages[1], "abcdefgh", 8);
	ck_assert_int_eq(driver_write(new_qp(true), RESERVED_LKEY, DRIVER_PAGE, region, 0, 8),
			 SUCCESS);
	ck_assert_mem_eq(driver->memory.pages[2], "abcdefgh", 8);
	driver_free(driver);
}
END_TEST

START_TEST(a_command_can_bring_extents)
{
	struct key_extent extents[] = { { .addr = DRIVER_PAGE + 4, RESERVED_LKEY, 4 },
					{ .length = 4 } };
	struct mkey_config config = {
		.mode = MKEY_KLM, .valid = true, .length = 8, .extents = extents, .extent_count = 2
	};

	start("connectx5");
	extents[1].key = driver_region(driver, (unsigned int[]){ 1 }, 1);
	ck_assert_int_eq(driver_write(new_qp(false), create(config), 0,
				      driver_region(driver, (unsigned int[]){ 2 }, 1), 0, 8),
			 SUCCESS);
	ck_assert_mem_eq(driver->memory.pages[2], "efghabcd", 8);
	config.length = 9;
	expect_refused(config, EINVAL, "page-list-too-short");
	driver_free(driver);
}
END_TEST

START_TEST(bad_keys_are_refused)
{
	struct mkey_config valid = { .valid = true };
	struct mkey_status status;
	uint32_t empty;

	start("connectx5");
	expect_refused((struct mkey_config){ .pd = 0x7777 }, EINVAL, "no-such-object");
	expect_refused((struct mkey_config){ .mode = 9 }, EINVAL, "no-such-key-mode");
	expect_refused((struct mkey_config){ .mtt.shift = 64 }, EINVAL, "page-size");
	expect_refused((struct mkey_config){ .valid = true, .length = 1 }, EINVAL,
		       "page-list-too-short");
	expect_refused((struct mkey_config){ .extent_count = 1 }, EINVAL, "wrong-kind-of-key");
	expect_refused((struct mkey_config){ .mode = MKEY_KLM, .room = KEY_EXTENTS_MAX + 1 },
		       EINVAL, "key-list-too-long");
	empty = create((struct mkey_config){ .mode = MKEY_KLM, .length = 8 });
	ck_assert_int_eq(nic_modify_mkey(driver->nic, empty, &valid, MKEY_CHANGE_VALID, NULL, &why),
			 -EINVAL);
	ck_assert_int_eq(nic_free_pd(driver->nic, driver->pd, &why), -EBUSY);
	ck_assert_int_eq(nic_query_mkey(driver->nic, RESERVED_LKEY, &status, &why), -EINVAL);
	ck_assert_int_eq(nic_destroy_mkey(driver->nic, RESERVED_LKEY, NULL, &why), -EINVAL);
	driver_free(driver);
}
END_TEST

/* Nothing reads the entries of a key that is not valid, so one allocated entry stands for all. */
static struct mkey_config with_list_of(uint64_t bytes)
{
	return (struct mkey_config){ .mtt = { .pages = xzalloc(sizeof(uint64_t)),
					      .count = bytes / sizeof(uint64_t),
					      .shift = 12 } };
}

START_TEST(lists_are_bounded_and_room_costs_nothing)
{
	struct mkey_config all = with_list_of(2 * GiB), one = with_list_of(8);
	uint32_t key;
	void *list;

	start("connectx5");
	for (int i = 0; i < 6000; i++)
		create((struct mkey_config){ .room = 1 << 17, .mtt.shift = 12 });
	key = create(all);
	expect_refused(one, ENOMEM, "key-list-memory");
	ck_assert_int_eq(
		nic_modify_mkey(driver->nic, key, &one, MKEY_CHANGE_TRANSLATION, &list, &why), 0);
	ck_assert_ptr_eq(list, all.mtt.pages);
	expect_refused(all, ENOMEM, "key-list-memory");
	ck_assert_int_eq(nic_destroy_mkey(driver->nic, key, &list, &why), 0);
	ck_assert_ptr_eq(list, one.mtt.pages);
	free(list);
	create(all);
	driver_free(driver);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("key commands");

	ADD_ROWS(suite, a_physical_key_serves_its_own_pd, chips);
	ADD_ROWS(suite, the_reserved_lkey_is_local_and_privileged, chips);
	ADD_TEST(suite, a_command_can_bring_extents);
	ADD_TEST(suite, bad_keys_are_refused);
	ADD_TEST(suite, lists_are_bounded_and_room_costs_nothing);
	return suite;
}
