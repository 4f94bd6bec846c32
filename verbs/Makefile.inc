libnic_a_SOURCES += \
	verbs/ah.c \
	verbs/attributes.c verbs/attributes.h \
	verbs/command.h \
	verbs/context.c verbs/context.h \
	verbs/cq.c \
	verbs/device.h \
	verbs/dispatch.c \
	verbs/domain.c \
	verbs/doorbell.c verbs/doorbell.h \
	verbs/driver.h \
	verbs/driver_help.c verbs/driver_help.h \
	verbs/events.c verbs/events.h \
	verbs/explain.c \
	verbs/fault.c verbs/fault.h \
	verbs/fault_abi.h \
	verbs/file.c verbs/file.h \
	verbs/handlers.h \
	verbs/kernel.c verbs/kernel.h \
	verbs/objects.c verbs/objects.h \
	verbs/process.c verbs/process.h \
	verbs/qp.c \
	verbs/qp_modify.c \
	verbs/qp_states.c \
	verbs/query.c \
	verbs/refuse.c \
	verbs/srq.c
