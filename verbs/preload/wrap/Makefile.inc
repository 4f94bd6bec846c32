librnicemu_preload_la_SOURCES += \
	verbs/preload/wrap/data_path.c \
	verbs/preload/wrap/objects.c \
	verbs/preload/wrap/refusals.c \
	verbs/preload/wrap/wrap.h
