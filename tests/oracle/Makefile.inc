# `make check-oracle`: see docs/oracle.md. `make check` builds the program and does not run it.
check_PROGRAMS += tests/oracle/oracle
tests_oracle_oracle_SOURCES = \
	tests/oracle/cm_addresses.c tests/oracle/cm_addresses.h \
	tests/oracle/cm_commands.c \
	tests/oracle/cm_library.c \
	tests/oracle/commands.c \
	tests/oracle/device.c \
	tests/oracle/ioctl.c tests/oracle/ioctl.h \
	tests/oracle/main.c \
	tests/oracle/methods.c \
	tests/oracle/objects.c \
	tests/oracle/pool.c tests/oracle/pool.h \
	tests/oracle/sequences.h \
	tests/oracle/states.c \
	tests/oracle/traffic.c \
	tests/oracle/transcript.c tests/oracle/transcript.h
tests_oracle_oracle_LDADD = libnic.a $(MLX5_LIBS) $(RDMACM_LIBS) $(VERBS_LIBS)
EXTRA_DIST += tests/oracle/compare.py tests/oracle/differences.txt tests/oracle/oracle.sh

.PHONY: check-oracle
check-oracle: all tests/oracle/oracle
	$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/oracle/oracle.sh
