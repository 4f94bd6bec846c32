noinst_LTLIBRARIES += librnicemu.la
librnicemu_la_SOURCES = \
	tools/lib/call.c tools/lib/call.h \
	tools/lib/fastreg.c \
	tools/lib/fault.c
librnicemu_la_CFLAGS = $(COMMON_CFLAGS)
librnicemu_la_LDFLAGS = $(SHARED_LDFLAGS) -version-info 0:0:0 -export-symbols-regex '^rnicemu_'
pkginclude_HEADERS += tools/lib/rnicemu/fastreg.h tools/lib/rnicemu/fault.h
dist_man_MANS += tools/lib/rnicemu_fastreg.3 tools/lib/rnicemu_fault.3

# Its paths are relative to itself, so that an installation can be moved.
from_pkgconfig = $(shell realpath -ms --relative-to='$(pkgconfigdir)' '$(1)')

rnicemu.pc: tools/lib/rnicemu.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@libdir[@]|$(call from_pkgconfig,$(libdir))|' \
		-e 's|@includedir[@]|$(call from_pkgconfig,$(includedir))|' \
		-e 's|@version[@]|$(PACKAGE_VERSION)|' $(srcdir)/tools/lib/rnicemu.pc.in >$@

pkgconfig_DATA = rnicemu.pc
CLEANFILES += rnicemu.pc
EXTRA_DIST += tools/lib/rnicemu.pc.in
