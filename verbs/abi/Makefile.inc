libnic_a_SOURCES += \
	verbs/abi/attributes.c verbs/abi/attributes.h \
	verbs/abi/check.c \
	verbs/abi/command.h \
	verbs/abi/context.c verbs/abi/context.h \
	verbs/abi/dispatch.c \
	verbs/abi/fault.c \
	verbs/abi/fault_abi.h \
	verbs/abi/handlers.h \
	verbs/abi/method.h \
	verbs/abi/object_methods.c \
	verbs/abi/progress.c verbs/abi/progress.h \
	verbs/abi/query.c \
	verbs/abi/refuse.c
