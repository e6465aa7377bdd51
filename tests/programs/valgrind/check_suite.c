/* A suite for the Check framework, which forks each test and goes by its status. */
#include <check.h>
#include <signal.h>
#include <stdlib.h>

static char *volatile block;

START_TEST(passes)
{
    free(malloc(8));
}

START_TEST(overflows)
{
    block = malloc(8);
    block[8] = 1;
    free(block);
}

START_TEST(leaks)
{
    block = malloc(8);
    block = NULL;
}

START_TEST(is_killed)
{
    raise(SIGUSR1);
}

int main(void)
{
    Suite *suite = suite_create("suite");
    TCase *tests = tcase_create("tests");
    tcase_set_timeout(tests, 100);
    tcase_add_test(tests, passes);
    tcase_add_test(tests, overflows);
    tcase_add_test(tests, leaks);
    tcase_add_test_raise_signal(tests, is_killed, SIGUSR1);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_VERBOSE);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures;
}
