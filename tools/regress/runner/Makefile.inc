rnicemu_SOURCES += \
	tools/regress/protocol.h \
	tools/regress/runner/compare.c \
	tools/regress/runner/execute.c \
	tools/regress/runner/guest.c tools/regress/runner/guest.h \
	tools/regress/runner/judge.c \
	tools/regress/runner/junit.c \
	tools/regress/runner/kernel.c \
	tools/regress/runner/known.c \
	tools/regress/runner/regress.h \
	tools/regress/runner/sanitizer.c \
	tools/regress/runner/subcommand.c \
	tools/regress/runner/tap.c
