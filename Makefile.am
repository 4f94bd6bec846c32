ACLOCAL_AMFLAGS = -I m4

# The command finds its other files relative to itself, so that an installation can be moved.
from_bin = $(shell realpath -ms --relative-to='$(bindir)' '$(1)')
RELATIVE_DIRS := -DPKGLIB_FROM_BIN='"$(call from_bin,$(pkglibdir))"' \
	-DPKGLIBEXEC_FROM_BIN='"$(call from_bin,$(pkglibexecdir))"' \
	-DPKGDATA_FROM_BIN='"$(call from_bin,$(pkgdatadir))"'

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) $(RELATIVE_DIRS) $(DAEMON_CFLAGS) $(VERBS_CFLAGS)
COMMON_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 \
	-Wmissing-prototypes -Wstrict-prototypes -Wundef $(WERROR)
AM_CFLAGS = $(COMMON_CFLAGS) $(CPU_CFLAGS) $(SANITIZE)

# The daemon's code, from util to emu, for the command and the unit tests to link.
noinst_LIBRARIES = libnic.a
libnic_a_SOURCES =
NIC_LIBS = libnic.a $(DAEMON_LIBS)

# libtool makes a shared library only if given a folder, which does not end up in the file.
SHARED_LDFLAGS = -rpath /usr/lib
noinst_LTLIBRARIES = librnicemu-preload.la
librnicemu_preload_la_SOURCES =
# Any other model of thread-local storage can call malloc() and free(), from within our hooks.
librnicemu_preload_la_CFLAGS = $(COMMON_CFLAGS) -fvisibility=hidden -ftls-model=initial-exec
librnicemu_preload_la_LDFLAGS = $(SHARED_LDFLAGS) -module -avoid-version -Wl,-z,now

# Each folder's Makefile.inc adds to these.
noinst_PROGRAMS = rnicemu
rnicemu_SOURCES =
rnicemu_LDADD = $(NIC_LIBS)
check_PROGRAMS =
check_LIBRARIES =
pkginclude_HEADERS =
dist_man_MANS =
TESTS =
dist_doc_DATA = README.md CHANGELOG.md CONTRIBUTING.md
manualdir = $(docdir)/docs
dist_manual_DATA = $(wildcard $(srcdir)/docs/*.md)
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/first_write.c examples/scattered_io.c
EXTRA_DIST = .ci/run .clang-format .clang-tidy
CLEANFILES =

include util/Makefile.inc
include wire/Makefile.inc
include wire/switch/Makefile.inc
include hw/Makefile.inc
include hw/core/Makefile.inc
include hw/mem/Makefile.inc
include hw/transport/Makefile.inc
include hw/fault/Makefile.inc
include hw/engine/Makefile.inc
include hw/mlx5/Makefile.inc
include hw/mlx5/fw/Makefile.inc
include hw/mlx5/fw/devx/Makefile.inc
include hw/mlx5/fw/ethernet/Makefile.inc
include hw/mlx5/fw/pci/Makefile.inc
include hw/mlx5/fw/port/Makefile.inc
include hw/hns/Makefile.inc
include verbs/Makefile.inc
include verbs/abi/Makefile.inc
include verbs/objects/Makefile.inc
include verbs/mem/Makefile.inc
include verbs/fastreg/Makefile.inc
include verbs/cm/Makefile.inc
include verbs/host/Makefile.inc
include verbs/netlink/Makefile.inc
include verbs/explain/Makefile.inc
include verbs/mlx5/Makefile.inc
include verbs/mlx5/devx/Makefile.inc
include verbs/mlx5/ethernet/Makefile.inc
include verbs/hns/Makefile.inc
include verbs/preload/Makefile.inc
include verbs/preload/host/Makefile.inc
include verbs/preload/loader/Makefile.inc
include verbs/preload/mem/Makefile.inc
include verbs/preload/wrap/Makefile.inc
include pci/Makefile.inc
include emu/Makefile.inc
include emu/config/Makefile.inc
include emu/control/Makefile.inc
include emu/mem/Makefile.inc
include tools/cli/Makefile.inc
include tools/cli/commands/Makefile.inc
include tools/Makefile.inc
include tools/lib/Makefile.inc
include tools/regress/Makefile.inc
include tools/vm/Makefile.inc
include tools/bench/Makefile.inc
include tests/Makefile.inc

# libtool cannot install to a path that has a space, so it is left to build.
install-exec-local: $(guest_files) $(noinst_PROGRAMS) $(noinst_LTLIBRARIES)
	$(MKDIR_P) '$(DESTDIR)$(bindir)' '$(DESTDIR)$(pkglibdir)' '$(DESTDIR)$(pkglibexecdir)'
	$(INSTALL_PROGRAM) rnicemu '$(DESTDIR)$(bindir)'
	$(INSTALL_PROGRAM) rnicemu-agent rnicemu-regress rnicemu-regress-guest '$(DESTDIR)$(pkglibexecdir)'
	$(INSTALL_DATA) $(guest_files) '$(DESTDIR)$(pkglibexecdir)'
	$(INSTALL_PROGRAM) .libs/librnicemu-preload.so '$(DESTDIR)$(pkglibdir)'
	cp -P --remove-destination .libs/librnicemu.so* '$(DESTDIR)$(libdir)'
	chmod 755 '$(DESTDIR)$(libdir)/librnicemu.so'

# systemd looks here under /usr, /usr/local and ~/.local alike.
userunitdir = $(datadir)/systemd/user

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(userunitdir)'
	bindir='$(bindir)' $(AWK) -F '@bindir[@]' '{ print NF == 2 ? $$1 ENVIRON["bindir"] $$2 : $$0 }' \
		$(srcdir)/tools/share/rnicemu.service.in >'$(DESTDIR)$(userunitdir)/rnicemu.service'

uninstall-local:
	rm -f '$(DESTDIR)$(bindir)/rnicemu' '$(DESTDIR)$(pkglibexecdir)/rnicemu-regress' \
		'$(DESTDIR)$(pkglibdir)/librnicemu-preload.so' '$(DESTDIR)$(libdir)'/librnicemu.so* \
		'$(DESTDIR)$(userunitdir)/rnicemu.service' \
		$(patsubst %,'$(DESTDIR)$(pkglibexecdir)/%',rnicemu-agent rnicemu-regress-guest $(notdir $(guest_files)))

# `make lint` checks every source that is distributed; `make FILE.c.tidy` checks one.
OUR_FILES = $(DIST_SOURCES) $(EXTRA_DIST) $(HEADERS)
C_FILES = $(sort $(filter %.c %.h,$(OUR_FILES)))
lint: lint-format lint-includes lint-shell lint-python lint-tidy

lint-format:
	cd $(srcdir) && clang-format --dry-run -Werror $(C_FILES)

EXTRA_DIST += tests/includes.sh
lint-includes:
	cd $(srcdir) && tests/includes.sh

lint-shell:
	cd $(srcdir) && shellcheck -x .ci/run $(dist_completion_DATA) $(sort $(filter %.sh,$(OUR_FILES)))

lint-python:
	cd $(srcdir) && pyflakes3 $(filter %.py,$(OUR_FILES))
	cd $(srcdir) && pycodestyle --max-line-length=100 $(filter %.py,$(OUR_FILES))

lint-tidy:
	@$(MAKE) $(AM_MAKEFLAGS) -k $(addsuffix .tidy,$(filter %.c,$(C_FILES)))

%.c.tidy: %.c
	$(AM_V_at)clang-tidy --quiet $< -- -std=gnu11 -fno-caret-diagnostics $(DEFS) -I. $(AM_CPPFLAGS) \
		-DBUILD_DIR='"."' -DCAPTURES='"."' $$($(PKG_CONFIG) --silence-errors --cflags ompi-c)

.PHONY: lint lint-format lint-includes lint-shell lint-python lint-tidy
