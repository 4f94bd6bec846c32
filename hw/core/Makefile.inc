libnic_a_SOURCES += \
	hw/core/counters.c \
	hw/core/cq.c hw/core/cq.h \
	hw/core/cq_commands.c \
	hw/core/group.c \
	hw/core/journal.c hw/core/journal.h \
	hw/core/model.c \
	hw/core/nic.c hw/core/nic.h \
	hw/core/objects.c hw/core/objects.h \
	hw/core/port.c hw/core/port.h \
	hw/core/qp.c hw/core/qp.h \
	hw/core/qp_commands.c \
	hw/core/qp_states.c \
	hw/core/reset.c hw/core/reset.h \
	hw/core/srq.c hw/core/srq.h \
	hw/core/srq_commands.c \
	hw/core/trace.c hw/core/trace.h \
	hw/core/uar.c hw/core/uar.h \
	hw/core/work.c hw/core/work.h
