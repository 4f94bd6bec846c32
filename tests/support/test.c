#include "tests/support/test.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A sanitizer's takes no options. This one is set to its default. */
void test_need_glibc_allocator(void)
{
	if (!mallopt(M_MMAP_MAX, 65536))
		test_skip("a sanitizer has replaced glibc's allocator");
}

TCase *test_add(Suite *suite, const TTest *test, int rows)
{
	TCase *tcase = tcase_create(test->name);

	tcase_add_loop_test(tcase, test, 0, rows);
	suite_add_tcase(suite, tcase);
	return tcase;
}

/* Check knows no skipped tests, so its own TAP will not do. Returns false for a failure. */
static bool print_result(int number, TestResult *result)
{
	const char *message = tr_msg(result);

	if (tr_rtype(result) == CK_PASS) {
		printf("ok %d - %s\n", number, tr_tcname(result));
		return true;
	}
	if (!strncmp(message, TEST_SKIP_MARK, strlen(TEST_SKIP_MARK))) {
		printf("ok %d - %s # %s\n", number, tr_tcname(result), message);
		return true;
	}
	printf("not ok %d - %s: %s:%d: %.*s\n", number, tr_tcname(result), tr_lfile(result),
	       tr_lno(result), (int)strcspn(message, "#\n"), message);
	return false;
}

int test_run(void)
{
	TestResult **results;
	bool passed = true;
	SRunner *runner;
	int count;

	setvbuf(stdout, NULL, _IOLBF, 0);
	setenv("CK_DEFAULT_TIMEOUT", "60", false);
	runner = srunner_create(test_suite());
	srunner_run_all(runner, CK_SILENT);
	count = srunner_ntests_run(runner);
	results = srunner_results(runner);
	for (int i = 0; i < count; i++)
		passed &= print_result(i + 1, results[i]);
	printf("1..%d\n", count);
	/* Unlike the TAP lines, this gives the row and the whole message of each failure. */
	if (!passed)
		srunner_print(runner, CK_NORMAL);
	free((void *)results);
	srunner_free(runner);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
