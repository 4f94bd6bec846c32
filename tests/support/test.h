/*
 * A test program defines test_suite() and no main(). Each test runs in a process of its own, for
 * at most a minute; CK_RUN_CASE=NAME in the environment runs only the test of that name.
 *
 *	Suite *test_suite(void)
 *	{
 *		Suite *suite = suite_create("psn");
 *
 *		ADD_TEST(suite, first_psn_is_kept);
 *		ADD_ROWS(suite, psn_distance_wraps, psn_cases);
 *		return suite;
 *	}
 */
#pragma once

#include <check.h>

#include "util/base.h"

Suite *test_suite(void);

#define ADD_TEST(suite, test) test_add(suite, test, 1)
/* Runs the test once for each element of the array, with the index in _i. */
#define ADD_ROWS(suite, test, rows) test_add(suite, test, ARRAY_SIZE(rows))
/* Returns the new case, for fixtures or a longer timeout. */
TCase *test_add(Suite *suite, const TTest *test, int rows);

/* Ends a test that cannot run here, and reports it as skipped. */
#define test_skip(...) ck_abort_msg(TEST_SKIP_MARK __VA_ARGS__)
#define TEST_SKIP_MARK "SKIP "
void test_need_glibc_allocator(void);

/* For main(): runs test_suite(), prints TAP and returns the exit status. */
int test_run(void);
