# These take minutes, and fetch QEMU and kernels. `make check-vm` runs them.
VM_TESTS += tests/guest/drivers.sh tests/guest/suites.sh tests/guest/own_qemu.sh tests/guest/vxlan.sh

EXTRA_DIST += \
	tests/guest/bench.sh \
	tests/guest/checks/faults.sh \
	tests/guest/checks/inspect.sh \
	tests/guest/checks/lifetime.sh \
	tests/guest/checks/multicast.sh \
	tests/guest/checks/netdev.sh \
	tests/guest/checks/probe.sh \
	tests/guest/checks/processes.sh \
	tests/guest/checks/programs.sh \
	tests/guest/checks/silence.sh \
	tests/guest/fill_cache.sh \
	tests/guest/stream.py \
	tests/guest/udp_pipe.py

check_PROGRAMS += tests/guest/client
tests_guest_client_LDADD = librig.a libnic.a $(MLX5_LIBS) $(VERBS_LIBS)

.PHONY: check-vm bench-vm
check-vm: all tests/guest/client
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/guest/fill_cache.sh
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS='$(VM_TESTS)'
bench-vm: all
	PATH='$(abs_top_builddir)':"$$PATH" '$(abs_top_srcdir)/tests/guest/bench.sh'
