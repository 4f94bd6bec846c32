/* The device as a front end sees it: commands, doorbell writes and DMA, and nothing else. */
#include <errno.h>
#include <string.h>

#include "tests/hw/driver.h"
#include "tests/support/test.h"

#define MISSING 0x7777

static const char *const chips[] = { "connectx5", "hip09" };

static struct driver *driver;
static struct nic *nic;
static struct refusal why;

#define expect_refusal(call, error, cause)         \
	do {                                       \
		why.name = "";                     \
		ck_assert_int_eq(call, -(error));  \
		ck_assert_str_eq(why.name, cause); \
	} while (0)

#define expect_missing(call) expect_refusal(call, EINVAL, "no-such-object")

static void start_with(struct nic_config config)
{
	driver = driver_new(&config);
	nic = driver->nic;
}

/* 6,000 bytes from the pages 0 and 1, to the pages 5 and 3. */
static struct driver_qp *post_write(void)
{
	struct qp_config config = driver_qp_config(driver);
	struct driver_qp *qp = driver_qp(driver, &config);

	memset(driver->memory.pages[0], 'a', DRIVER_PAGE);
	memset(driver->memory.pages[1], 'b', DRIVER_PAGE);
	driver_post_write(qp, driver_region(driver, (unsigned int[]){ 0, 1 }, 2), 0,
			  driver_region(driver, (unsigned int[]){ 5, 3 }, 2), 0, 6000);
	return qp;
}

START_TEST(a_write_runs_by_commands_and_a_doorbell)
{
	start_with(driver_nic(chips[_i]));
	ck_assert_int_eq(driver_finish(post_write()), SUCCESS);
	ck_assert_mem_eq(driver->memory.pages[5], driver->memory.pages[0], DRIVER_PAGE);
	ck_assert_mem_eq(driver->memory.pages[3], driver->memory.pages[1], 6000 - DRIVER_PAGE);
	ck_assert_uint_eq(driver->memory.pages[3][6000 - DRIVER_PAGE], 0);
	ck_assert_str_eq(driver->host.last_line, "");
	driver_free(driver);
}
END_TEST

START_TEST(a_wqe_waits_for_a_doorbell_on_its_own_uar)
{
	struct driver_qp *qp;
	uint32_t other;

	start_with(driver_nic(chips[_i]));
	qp = post_write();
	ck_assert_int_eq(driver_poll(driver), NO_CQE);
	ck_assert_int_eq(nic_alloc_uar(nic, 0, &other, &why), 0);
	driver_ring(qp, other);
	driver_ring(qp, MISSING);
	ck_assert_int_eq(driver_poll(driver), NO_CQE);
	ck_assert_uint_eq(driver->memory.pages[5][0], 0);
	ck_assert_int_eq(driver_finish(qp), SUCCESS);
	ck_assert_uint_eq(driver->memory.pages[5][0], 'a');
}
END_TEST

START_TEST(commands_refuse_numbers_that_name_nothing)
{
	struct qp_progress progress;
	struct srq_status srq;
	struct cq_status cq;
	struct qp_status qp;

	start_with(driver_nic(chips[_i]));
	expect_missing(nic_free_pd(nic, MISSING, &why));
	expect_missing(nic_free_xrcd(nic, MISSING, &why));
	expect_missing(nic_free_uar(nic, MISSING, &why));
	expect_missing(nic_resize_cq(nic, MISSING, &(struct mtt){ 0 }, 1, &why));
	expect_missing(nic_query_cq(nic, MISSING, &cq, &why));
	expect_missing(nic_destroy_cq(nic, MISSING, &why));
	expect_missing(nic_modify_srq(nic, MISSING, 1, &why));
	expect_missing(nic_query_srq(nic, MISSING, &srq, &why));
	expect_missing(nic_destroy_srq(nic, MISSING, &why));
	expect_missing(nic_check_transition(nic, MISSING, IBV_QPS_ERR, 0, &why));
	expect_missing(nic_modify_qp(nic, MISSING, IBV_QPS_ERR, &(struct qp_attr){ 0 }, 0, &why));
	expect_missing(nic_query_qp(nic, MISSING, &qp, &why));
	expect_missing(nic_inspect_qp(nic, MISSING, &progress, &why));
	expect_missing(nic_destroy_qp(nic, MISSING, &why));
}
END_TEST

/* Each changes one field of a good configuration. */
#define expect_bad_queue(kind, field, value, cause)                             \
	do {                                                                    \
		struct kind##_config config = driver_##kind##_config(driver);   \
		uint32_t number;                                                \
                                                                                \
		config.field = (value);                                         \
		expect_refusal(create_##kind(&config, &number), EINVAL, cause); \
	} while (0)

static int create_cq(const struct cq_config *config, uint32_t *number)
{
	return nic_create_cq(nic, config, number, &why);
}

static int create_srq(const struct srq_config *config, uint32_t *number)
{
	return driver_create_srq(driver, config, number, &why);
}

static int create_qp(const struct qp_config *config, uint32_t *number)
{
	return driver_create_qp(driver, config, number, &why);
}

START_TEST(a_queue_needs_the_objects_that_it_names)
{
	start_with(driver_nic(chips[_i]));
	expect_bad_queue(cq, uar, MISSING, "no-such-object");
	expect_bad_queue(srq, pd, MISSING, "no-such-object");
	expect_bad_queue(srq, uar, MISSING, "no-such-object");
	expect_bad_queue(qp, pd, MISSING, "no-such-object");
	expect_bad_queue(qp, pd, NO_OBJECT, "no-such-object");
	expect_bad_queue(qp, uar, MISSING, "no-such-object");
	expect_bad_queue(qp, send_cq, MISSING, "no-such-object");
	expect_bad_queue(qp, recv_cq, MISSING, "no-such-object");
	expect_bad_queue(qp, srq, MISSING, "no-such-object");
	driver_free(driver);
}
END_TEST

START_TEST(a_ring_must_fit_its_buffer_and_the_chip)
{
	start_with(driver_nic(chips[_i]));
	expect_bad_queue(cq, ring.depth, 3, "ring-depth");
	expect_bad_queue(cq, ring.depth, 1U << 31, "ring-depth");
	expect_bad_queue(cq, ring.depth, 2 * DRIVER_CQ_DEPTH, "ring-outside-buffer");
	expect_bad_queue(cq, ring.shift, 4, "cqe-size");
	expect_bad_queue(cq, ring.shift, 60, "ring-entry-size");
	expect_bad_queue(cq, ring.record, 2, "record-unaligned");
	expect_bad_queue(cq, buffer.count, 0, "page-list-too-short");
	expect_bad_queue(srq, ring.depth, 0, "ring-depth");
	expect_bad_queue(srq, ring.offset, UINT32_MAX, "ring-outside-buffer");
	expect_bad_queue(srq, ring.shift, 3, "recv-wqe-size");
	expect_bad_queue(qp, sq.depth, 5, "ring-depth");
	expect_bad_queue(qp, sq.shift, 5, "ring-depth");
	expect_bad_queue(qp, rq.depth, 2 * DRIVER_RQ_DEPTH, "ring-outside-buffer");
	expect_bad_queue(qp, rq.shift, 3, "recv-wqe-size");
	expect_bad_queue(qp, buffer.shift, 4, "page-list-offset");
	expect_bad_queue(qp, buffer.shift, 64, "page-size");
	driver_free(driver);
}
END_TEST

START_TEST(objects_stop_at_the_limits_and_stay_while_in_use)
{
	struct nic_config config = driver_nic(chips[_i]);
	struct srq_config srq;
	struct cq_config cq;
	struct qp_config qp;
	uint32_t number, qpn;

	config.model.max_pd = config.model.max_cq = config.model.max_srq = config.model.max_qp = 1;
	start_with(config);
	cq = driver_cq_config(driver);
	srq = driver_srq_config(driver);
	qp = driver_qp_config(driver);
	qp.rq.depth = 0;
	ck_assert_int_eq(create_srq(&srq, &qp.srq), 0);
	ck_assert_int_eq(create_qp(&qp, &qpn), 0);
	expect_refusal(nic_alloc_pd(nic, &number, &why), ENOMEM, "limit-reached");
	expect_refusal(create_cq(&cq, &number), ENOMEM, "limit-reached");
	expect_refusal(create_srq(&srq, &number), ENOMEM, "limit-reached");
	expect_refusal(create_qp(&qp, &number), ENOMEM, "limit-reached");
	expect_refusal(nic_modify_srq(nic, qp.srq, 2 * DRIVER_RQ_DEPTH, &why), EINVAL, "srq-limit");
	ck_assert_int_eq(nic_modify_qp(nic, qpn, IBV_QPS_RTS, &(struct qp_attr){ 0 }, 0, &why),
			 -EINVAL);

	expect_refusal(nic_free_pd(nic, driver->pd, &why), EBUSY, "object-busy");
	expect_refusal(nic_free_uar(nic, driver->uar, &why), EBUSY, "object-busy");
	expect_refusal(nic_destroy_cq(nic, driver->cqn, &why), EBUSY, "object-busy");
	expect_refusal(nic_destroy_srq(nic, qp.srq, &why), EBUSY, "object-busy");
	ck_assert_int_eq(nic_destroy_qp(nic, qpn, &why), 0);
	ck_assert_int_eq(nic_destroy_srq(nic, qp.srq, &why), 0);
	driver_free(driver);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("commands");

	ADD_ROWS(suite, a_write_runs_by_commands_and_a_doorbell, chips);
	ADD_ROWS(suite, a_wqe_waits_for_a_doorbell_on_its_own_uar, chips);
	ADD_ROWS(suite, commands_refuse_numbers_that_name_nothing, chips);
	ADD_ROWS(suite, a_queue_needs_the_objects_that_it_names, chips);
	ADD_ROWS(suite, a_ring_must_fit_its_buffer_and_the_chip, chips);
	ADD_ROWS(suite, objects_stop_at_the_limits_and_stay_while_in_use, chips);
	return suite;
}
