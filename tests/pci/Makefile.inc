C_TESTS += tests/pci/server
tests_pci_server_SOURCES = tests/pci/server.c tests/pci/function.c tests/pci/function.h
tests_pci_server_LDADD = $(TEST_LIBS)

FUZZERS += tests/pci/fuzz_messages
tests_pci_fuzz_messages_SOURCES = tests/pci/fuzz_messages.c tests/pci/function.c
tests_pci_fuzz_messages_LDADD = $(NIC_LIBS)
