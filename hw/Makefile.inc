libnic_a_SOURCES += \
	hw/burst.c hw/burst.h \
	hw/completer.c \
	hw/counters.c hw/counters.h \
	hw/cq.c hw/cq.h \
	hw/engine.h \
	hw/fault.c hw/fault.h \
	hw/fault_rule.c hw/fault_rule.h \
	hw/fault_set.c hw/fault_set.h \
	hw/group.c \
	hw/host.h \
	hw/mkey.c hw/mkey.h \
	hw/mkey_table.c \
	hw/model.c hw/model.h \
	hw/mtt.c hw/mtt.h \
	hw/nic.c hw/nic.h \
	hw/peer.c hw/peer.h \
	hw/port.c hw/port.h \
	hw/qp.c hw/qp.h \
	hw/receive.c \
	hw/reply.c \
	hw/requester.c hw/requester.h \
	hw/responder.c hw/responder.h \
	hw/sgl.c hw/sgl.h \
	hw/srq.c hw/srq.h \
	hw/trace.c hw/trace.h \
	hw/work.c hw/work.h
