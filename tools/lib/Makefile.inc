lib_LTLIBRARIES += librnicemu.la
librnicemu_la_SOURCES = \
	tools/lib/call.c tools/lib/call.h \
	tools/lib/fastreg.c \
	tools/lib/fault.c
librnicemu_la_CFLAGS = $(COMMON_CFLAGS)
librnicemu_la_LDFLAGS = -version-info 0:0:0 -export-symbols-regex '^rnicemu_'
pkginclude_HEADERS += tools/lib/rnicemu/fastreg.h tools/lib/rnicemu/fault.h

rnicemu.pc: tools/lib/rnicemu.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@prefix[@]|$(prefix)|' -e 's|@libdir[@]|$(libdir)|' \
		-e 's|@includedir[@]|$(includedir)|' -e 's|@version[@]|$(PACKAGE_VERSION)|' \
		$(srcdir)/tools/lib/rnicemu.pc.in >$@

pkgconfig_DATA = rnicemu.pc
CLEANFILES += rnicemu.pc
EXTRA_DIST += tools/lib/rnicemu.pc.in

rnicemu_SOURCES += tools/cmd_mem.c tools/cmd_mem.h tools/ulp.c tools/ulp.h
