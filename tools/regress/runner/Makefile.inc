rnicemu_SOURCES += \
	tools/regress/protocol.h \
	tools/regress/runner/compare.c \
	tools/regress/runner/execute.c \
	tools/regress/runner/guest.c tools/regress/runner/guest.h \
	tools/regress/runner/judge.c \
	tools/regress/runner/junit.c \
	tools/regress/runner/kernel.c \
	tools/regress/runner/known.c tools/regress/runner/known.h \
	tools/regress/runner/known_file.c \
	tools/regress/runner/regress.h \
	tools/regress/runner/release.c tools/regress/runner/release.h \
	tools/regress/runner/sanitizer.c \
	tools/regress/runner/subcommand.c \
	tools/regress/runner/tap.c

dist_pkgdata_DATA = tools/regress/known/linux-bugs.known \
	tools/regress/known/unsupported.known tools/regress/known/upstream-bugs.known
# The command in the build tree finds these copies.
known_files = known/linux-bugs.known known/unsupported.known known/upstream-bugs.known
all-local: $(known_files)
CLEANFILES += $(known_files)

known/%.known: tools/regress/known/%.known
	$(AM_V_GEN)$(MKDIR_P) known && cp -f $< $@
