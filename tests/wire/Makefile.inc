C_TESTS += tests/wire/link
tests_wire_link_LDADD = $(TEST_LIBS)

C_TESTS += tests/wire/packets
tests_wire_packets_CPPFLAGS = $(AM_CPPFLAGS) -DCAPTURES='"$(abs_top_srcdir)/tests/wire/captures"'
tests_wire_packets_LDADD = $(TEST_LIBS)
EXTRA_DIST += tests/wire/captures
