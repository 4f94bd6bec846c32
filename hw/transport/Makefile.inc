libnic_a_SOURCES += \
	hw/transport/burst.c hw/transport/burst.h \
	hw/transport/completer.c \
	hw/transport/peer.c hw/transport/peer.h \
	hw/transport/receive.c \
	hw/transport/reply.c \
	hw/transport/requester.c hw/transport/requester.h \
	hw/transport/responder.c hw/transport/responder.h
