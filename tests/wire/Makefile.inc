C_TESTS += tests/wire/link
tests_wire_link_SOURCES = tests/wire/link.c tests/wire/end.c tests/wire/end.h
tests_wire_link_LDADD = $(TEST_LIBS)

C_TESTS += tests/wire/packets
tests_wire_packets_CPPFLAGS = $(AM_CPPFLAGS) -DCAPTURES='"$(abs_top_srcdir)/tests/wire/captures"'
tests_wire_packets_LDADD = $(TEST_LIBS)
EXTRA_DIST += tests/wire/captures

switch_test_sources = tests/wire/end.c tests/wire/switch/ports.c tests/wire/switch/ports.h

C_TESTS += tests/wire/switch/forwarding
tests_wire_switch_forwarding_SOURCES = tests/wire/switch/forwarding.c $(switch_test_sources)
tests_wire_switch_forwarding_LDADD = $(TEST_LIBS)

C_TESTS += tests/wire/switch/neighbors
tests_wire_switch_neighbors_SOURCES = tests/wire/switch/neighbors.c $(switch_test_sources)
tests_wire_switch_neighbors_LDADD = $(TEST_LIBS)

C_TESTS += tests/wire/switch/tunnel
tests_wire_switch_tunnel_SOURCES = tests/wire/switch/tunnel.c $(switch_test_sources)
tests_wire_switch_tunnel_LDADD = $(TEST_LIBS)

SCRIPT_TESTS += tests/wire/switch/offloads.sh
check_PROGRAMS += tests/wire/switch/send_frames
tests_wire_switch_send_frames_LDADD = $(NIC_LIBS)

FUZZERS += tests/wire/switch/fuzz_frames
tests_wire_switch_fuzz_frames_LDADD = $(NIC_LIBS)
