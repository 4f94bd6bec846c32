SCRIPT_TESTS += \
	tests/tools/completion.sh \
	tests/tools/daemon.sh \
	tests/tools/guides.sh \
	tests/tools/install.sh \
	tests/tools/memory.sh \
	tests/tools/mistakes.sh \
	tests/tools/regress/instrumented.sh \
	tests/tools/regress/known.sh \
	tests/tools/regress/regress.sh \
	tests/tools/run.sh \
	tests/tools/scripts.sh \
	tests/tools/sharing.sh \
	tests/tools/usage.sh

check_PROGRAMS += tests/tools/application tests/tools/sloppy
tests_tools_application_LDADD = librig.a libnic.a $(VERBS_LIBS)
tests_tools_sloppy_LDADD = librig.a libnic.a $(MLX5_LIBS) $(VERBS_LIBS)

# It is built as a user would build it, with no sanitizer.
check_PROGRAMS += examples/scattered_io
examples_scattered_io_SOURCES = examples/scattered_io.c
examples_scattered_io_CPPFLAGS = -I$(top_srcdir)/tools/lib $(VERBS_CFLAGS)
examples_scattered_io_CFLAGS = $(COMMON_CFLAGS)
examples_scattered_io_LDADD = librnicemu.la $(VERBS_LIBS)
examples_scattered_io_LDFLAGS = -no-install

# The example includes the header by its installed name.
examples/scattered_io.c.tidy: AM_CPPFLAGS += -I$(top_srcdir)/tools/lib

VM_TESTS += tests/tools/guides_vm.sh tests/tools/vm.sh tests/tools/vm_setup.sh

# Minutes long, so not part of `make check`.
EXTRA_DIST += \
	tests/tools/regress/faulty.c \
	tests/tools/regress/providers.sh
.PHONY: check-regress
check-regress: all
	$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/tools/regress/providers.sh

EXTRA_DIST += tests/tools/regress/kernel.sh
.PHONY: check-kernel
check-kernel: all
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/tools/regress/kernel.sh

EXTRA_DIST += tests/tools/package.sh
.PHONY: check-package
check-package: all
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/tools/package.sh

# `make check-clients` runs it.
EXTRA_DIST += tests/tools/guides_clients.sh
