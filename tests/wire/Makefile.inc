wire_tests = \
	tests/wire/faults \
	tests/wire/impairments \
	tests/wire/link \
	tests/wire/lossy \
	tests/wire/packets \
	tests/wire/rules \
	tests/wire/simulation \
	tests/wire/validation
wire_scripts = tests/wire/namespaces.sh tests/wire/pcap.sh
check_PROGRAMS += $(wire_tests)
TESTS += $(wire_tests) $(wire_scripts)

check_LIBRARIES += libsim.a
libsim_a_SOURCES = tests/wire/sim.c tests/wire/sim.h

tests_wire_faults_LDADD = $(VERBS_TEST_LIBS) librnicemu.la
tests_wire_impairments_LDADD = libsim.a $(TEST_LIBS)
tests_wire_link_LDADD = $(TEST_LIBS)
tests_wire_lossy_LDADD = $(VERBS_TEST_LIBS)
tests_wire_packets_CPPFLAGS = $(AM_CPPFLAGS) -DCAPTURES='"$(abs_top_srcdir)/tests/wire/captures"'
tests_wire_packets_LDADD = $(TEST_LIBS)
tests_wire_rules_LDADD = $(TEST_LIBS)
tests_wire_simulation_LDADD = libsim.a $(TEST_LIBS)
tests_wire_validation_LDADD = libsim.a $(TEST_LIBS)

EXTRA_DIST += $(wire_scripts) \
	tests/wire/bench-rxe.sh \
	tests/wire/captures \
	tests/wire/hosts.sh \
	tests/wire/rxe-guest \
	tests/wire/rxe.sh

# Each boots a guest that has Soft-RoCE.
.PHONY: check-rxe bench-rxe
check-rxe: all tests/mem/hugetlb
	PATH='$(abs_top_builddir)':"$$PATH" '$(abs_top_srcdir)/tests/wire/rxe.sh'
bench-rxe: all
	PATH='$(abs_top_builddir)':"$$PATH" '$(abs_top_srcdir)/tests/wire/bench-rxe.sh'
