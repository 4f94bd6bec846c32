/* Copies of WQEs that come with their doorbells. */
#include "hw/mlx5/queues.h"
#include "tests/hw/driver.h"
#include "tests/support/test.h"

/* Where a WRITE's WQE holds the low byte of its remote address. */
#define REMOTE_ADDRESS_BYTE 23

static struct driver *driver;
static struct driver_qp *qp;
static uint32_t key;
static uint8_t *source, *target;

static void start(bool strict)
{
	struct nic_config config = driver_nic("mlx5");
	struct qp_config qp_config;

	config.strict = strict;
	driver = driver_new(&config);
	key = driver_region(driver, (unsigned int[]){ 0, 1 }, 2);
	qp_config = driver_qp_config(driver);
	qp = driver_qp(driver, &qp_config);
	source = driver->memory.pages[0];
	target = driver->memory.pages[1];
	source[0] = 1;
}

/* In the ring, it writes a byte to target[to]. Its copy writes that to target[to + 1]. */
static void post(uint8_t to, uint8_t *copy)
{
	driver_post_write(qp, key, 0, key, DRIVER_PAGE + to, 1);
	memcpy(copy, qp->rings->sq[qp->posted - 1], DRIVER_ENTRY);
	copy[REMOTE_ADDRESS_BYTE]++;
}

static void push(const uint8_t *copy, size_t size)
{
	nic_lock(driver->nic);
	nic_write_uar(driver->nic, driver->uar, MLX5_BFREG_OFFSET, copy, size);
	nic_unlock(driver->nic);
}

static void finish(unsigned int completions, const char *written)
{
	while (completions--)
		ck_assert_int_eq(driver_poll(driver), SUCCESS);
	ck_assert_int_eq(driver_poll(driver), NO_CQE);
	for (size_t i = 0; written[i]; i++)
		ck_assert_int_eq(target[i], written[i] - '0');
	driver_free(driver);
}

START_TEST(copies_run_in_place_of_the_ring)
{
	uint8_t copy[DRIVER_ENTRY];

	start(false);
	for (uint8_t to = 0; to <= 2; to += 2) {
		post(to, copy);
		push(copy, sizeof(copy));
	}
	post(4, copy);
	driver_ring(qp, driver->uar);
	finish(3, "010110");
}
END_TEST

START_TEST(a_copy_does_not_overtake_an_earlier_wqe)
{
	bool earlier_was_rung = _i;
	uint8_t copy[DRIVER_ENTRY];

	start(false);
	post(0, copy);
	if (earlier_was_rung)
		driver_ring(qp, driver->uar);
	post(2, copy);
	push(copy, sizeof(copy));
	finish(2, "1010");
}
END_TEST

START_TEST(a_late_copy_does_not_run_its_wqe_again)
{
	uint8_t copy[DRIVER_ENTRY];

	start(false);
	post(0, copy);
	ck_assert_int_eq(driver_finish(qp), SUCCESS);
	push(copy, sizeof(copy));
	finish(0, "10");
}
END_TEST

START_TEST(a_copy_of_the_wrong_size_is_only_a_doorbell)
{
	bool strict = _i;
	uint8_t copy[2 * DRIVER_ENTRY] = { 0 };

	start(strict);
	post(0, copy);
	push(copy, sizeof(copy));
	ck_assert_uint_eq(driver->host.findings, strict);
	if (strict)
		ck_assert_str_eq(driver->host.last_name, "blueflame-size");
	finish(1, "10");
}
END_TEST

START_TEST(strict_compares_the_whole_copy)
{
	bool differs = _i;
	uint8_t copy[DRIVER_ENTRY];

	start(true);
	post(0, copy);
	copy[REMOTE_ADDRESS_BYTE] = differs;
	/* The WQE ends before its block does. */
	copy[DRIVER_ENTRY - 1]++;
	push(copy, sizeof(copy));
	ck_assert_uint_eq(driver->host.findings, differs);
	if (differs)
		ck_assert_ptr_nonnull(
			strstr(driver->host.last_finding,
			       "has 00001001 in word 5, where the ring has 00001000"));
	finish(1, "10");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("BlueFlame");

	ADD_TEST(suite, copies_run_in_place_of_the_ring);
	test_add(suite, a_copy_does_not_overtake_an_earlier_wqe, 2);
	ADD_TEST(suite, a_late_copy_does_not_run_its_wqe_again);
	test_add(suite, a_copy_of_the_wrong_size_is_only_a_doorbell, 2);
	test_add(suite, strict_compares_the_whole_copy, 2);
	return suite;
}
