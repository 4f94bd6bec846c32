librnicemu_preload_la_SOURCES += \
	verbs/preload/connection.c \
	verbs/preload/files.c \
	verbs/preload/net.c \
	verbs/preload/patchers.c \
	verbs/preload/path.c verbs/preload/path.h \
	verbs/preload/path_lookup.c \
	verbs/preload/path_open.c \
	verbs/preload/path_tree.h \
	verbs/preload/pin_filter.h \
	verbs/preload/preload.h \
	verbs/preload/process.c \
	verbs/preload/protocol.h \
	verbs/preload/stale.c \
	verbs/preload/stat.c \
	verbs/preload/symbols.c \
	verbs/preload/wrap.h \
	verbs/preload/wrap_data.c \
	verbs/preload/wrap_objects.c \
	verbs/preload/wrap_refusals.c
