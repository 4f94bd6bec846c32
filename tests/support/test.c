#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>

TCase *test_add(Suite *suite, const TTest *test, int rows)
{
	TCase *tcase = tcase_create(test->name);

	tcase_add_loop_test(tcase, test, 0, rows);
	suite_add_tcase(suite, tcase);
	return tcase;
}

int test_run(void)
{
	SRunner *runner;
	int failed;

	setvbuf(stdout, NULL, _IOLBF, 0);
	setenv("CK_DEFAULT_TIMEOUT", "60", false);
	runner = srunner_create(test_suite());
	srunner_set_tap(runner, "-");
	srunner_run_all(runner, CK_SILENT);
	failed = srunner_ntests_failed(runner);
	/* Unlike the TAP lines, this names the line and the row of each failure. */
	if (failed)
		srunner_print(runner, CK_NORMAL);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
