# Every test prints TAP. A C test adds itself to check_PROGRAMS and TESTS, and links one of:
#   $(TEST_LIBS)        a unit test of the daemon's code: see tests/support/test.h
#   $(VERBS_TEST_LIBS)  a verbs program with a daemon of its own: see tests/support/emu.h
# A script adds itself to TESTS and EXTRA_DIST: see tests/support/tap.sh.
TEST_LIBS = libunittest.a $(NIC_LIBS) $(CHECK_LIBS)
VERBS_TEST_LIBS = libverbstest.a librig.a $(NIC_LIBS) $(VERBS_LIBS) $(CHECK_LIBS)

TAP_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
LOG_DRIVER = $(TAP_DRIVER)
TEST_EXTENSIONS = .sh
SH_LOG_DRIVER = $(TAP_DRIVER)
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = export PATH='$(abs_top_builddir)':"$$PATH" \
	top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)';

check_LIBRARIES += libunittest.a libverbstest.a
libunittest_a_SOURCES = \
	tests/support/test.c tests/support/test.h \
	tests/support/unit_main.c
libverbstest_a_SOURCES = \
	tests/support/emu.c tests/support/emu.h \
	tests/support/test.c \
	tests/support/verbs_main.c
libverbstest_a_CPPFLAGS = $(AM_CPPFLAGS) -DBUILD_DIR='"$(abs_top_builddir)"'
EXTRA_DIST += tests/support/tap.sh

include tests/data/Makefile.inc
