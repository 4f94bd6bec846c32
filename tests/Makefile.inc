# Every test prints TAP. A C test adds itself to C_TESTS, and links one of:
#   $(TEST_LIBS)        a unit test of the daemon's code: see tests/support/test.h
#   $(VERBS_TEST_LIBS)  a verbs program with a daemon of its own: see tests/support/emu.h
# A script adds itself to SCRIPT_TESTS: see tests/support/tap.sh.
# One that boots guests adds itself to VM_TESTS: see tests/support/guests.sh.
# A libFuzzer target adds itself to FUZZERS.
TEST_LIBS = libunittest.a $(NIC_LIBS) $(CHECK_LIBS)
VERBS_TEST_LIBS = libverbstest.a librig.a $(NIC_LIBS) $(VERBS_LIBS) $(CHECK_LIBS)

C_TESTS =
SCRIPT_TESTS =
FUZZERS =
VM_TESTS =
check_PROGRAMS += $(C_TESTS)
TESTS += $(SCRIPT_TESTS) $(C_TESTS)
EXTRA_DIST += $(SCRIPT_TESTS) $(VM_TESTS)
EXTRA_PROGRAMS = $(FUZZERS)

TAP_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
LOG_DRIVER = $(TAP_DRIVER)
TEST_EXTENSIONS = .sh
SH_LOG_DRIVER = $(TAP_DRIVER)
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = export PATH='$(abs_top_builddir)':"$$PATH" \
	top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)';

include tests/support/Makefile.inc
include tests/util/Makefile.inc
include tests/wire/Makefile.inc
include tests/hw/Makefile.inc
include tests/hw/mlx5/fw/Makefile.inc
include tests/verbs/Makefile.inc
include tests/pci/Makefile.inc
include tests/emu/Makefile.inc
include tests/guest/Makefile.inc
include tests/tools/Makefile.inc
include tests/e2e/Makefile.inc
include tests/soak/Makefile.inc
include tests/oracle/Makefile.inc
