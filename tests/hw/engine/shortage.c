/* What both engines do when memory runs out. The linker sends the device's allocations here. */
#include "hw/core/qp.h"
#include "hw/engine/engine.h"
#include "hw/faults.h"
#include "tests/hw/driver.h"
#include "tests/support/test.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size);

static unsigned int successes_left, failures_left;

static bool is_short(void)
{
	if (successes_left) {
		successes_left--;
		return false;
	}
	if (!failures_left)
		return false;
	failures_left--;
	return true;
}

void *__wrap_calloc(size_t count, size_t size)
{
	return is_short() ? NULL : __real_calloc(count, size);
}

void *__wrap_malloc(size_t size)
{
	return is_short() ? NULL : __real_malloc(size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static const char *const vendors[] = { "mlx5", "hns" };

static struct driver *driver;
static uint32_t key;

static struct driver_qp *new_qp(void)
{
	struct qp_config config = driver_qp_config(driver);

	return driver_qp(driver, &config);
}

static struct driver_qp *start(const char *vendor)
{
	struct nic_config config = driver_nic(vendor);

	config.strict = false;
	driver = driver_new(&config);
	key = driver_region(driver, (unsigned int[]){ 0, 1 }, 2);
	return new_qp();
}

static enum syndrome write_word(struct driver_qp *qp)
{
	return driver_write(qp, key, 0, key, DRIVER_PAGE, 4);
}

START_TEST(a_send_fails_its_qp_and_no_other)
{
	struct driver_qp *qp = start(vendors[_i]), *other = new_qp();

	failures_left = 1;
	ck_assert_int_eq(write_word(qp), FLUSHED);
	ck_assert_uint_eq(driver->host.events[IBV_EVENT_QP_FATAL], 1);
	ck_assert_int_eq(write_word(other), SUCCESS);
	driver_free(driver);
}
END_TEST

START_TEST(a_receive_stays_in_its_ring)
{
	struct recv_list list = STAILQ_HEAD_INITIALIZER(list);
	struct driver_qp *driven = start(vendors[_i]);
	struct qp *qp = id_table_get(&driver->nic->qps, driven->qpn);
	struct refusal why;

	driven->rings->records[0] = driver->is_mlx5 ? htobe32(1) : htole32(1);
	failures_left = 1;
	ck_assert_int_eq(driver->nic->engine->fetch_recv(qp, &list, 1, &why), -ENOMEM);
	ck_assert_int_eq(why.kind, NOTE_EMULATOR);
	ck_assert_int_eq(driver->nic->engine->fetch_recv(qp, &list, 1, &why), 1);
	ck_assert_uint_eq(STAILQ_FIRST(&list)->index, 0);
	recv_list_free(&list);
	driver_free(driver);
}
END_TEST

START_TEST(a_request_fails_though_its_reason_is_lost)
{
	struct send_wr *wr = send_wr_new(0, 0);

	failures_left = 1;
	send_wr_fail(wr, IBV_WC_LOC_LEN_ERR, "too-long", "it is too long");
	ck_assert_int_eq(wr->status, IBV_WC_LOC_LEN_ERR);
	ck_assert_int_eq(wr->why->kind, NOTE_EMULATOR);
	send_wr_free(wr);
}
END_TEST

START_TEST(a_completion_that_cannot_be_held_fails_its_cq)
{
	struct fault_rule rule = { .kind = FAULT_LATE_COMPLETION,
				   .delay = MSEC,
				   .chance = FAULT_CERTAIN };
	struct driver_qp *qp = start(vendors[_i]);
	struct refusal why;

	ck_assert_int_ge(fault_add(driver->nic, &rule, 0, &why), 0);
	successes_left = 1;
	failures_left = 1;
	ck_assert_int_eq(write_word(qp), NO_CQE);
	ck_assert_uint_eq(driver->host.events[IBV_EVENT_CQ_ERR], 1);
	driver_free(driver);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("engines without memory");

	ADD_ROWS(suite, a_send_fails_its_qp_and_no_other, vendors);
	ADD_ROWS(suite, a_receive_stays_in_its_ring, vendors);
	ADD_TEST(suite, a_request_fails_though_its_reason_is_lost);
	ADD_ROWS(suite, a_completion_that_cannot_be_held_fails_its_cq, vendors);
	return suite;
}
