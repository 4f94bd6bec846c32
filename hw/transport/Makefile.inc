libnic_a_SOURCES += \
	hw/transport/burst.c hw/transport/burst.h \
	hw/transport/completer.c \
	hw/transport/congestion.c hw/transport/congestion.h \
	hw/transport/connected.c hw/transport/connected.h \
	hw/transport/datagram.c hw/transport/datagram.h \
	hw/transport/dc.h \
	hw/transport/dc_initiator.c \
	hw/transport/dc_target.c \
	hw/transport/execute.c hw/transport/execute.h \
	hw/transport/pacing.c hw/transport/pacing.h \
	hw/transport/peer.c hw/transport/peer.h \
	hw/transport/placement.c hw/transport/placement.h \
	hw/transport/receive.c hw/transport/receive.h \
	hw/transport/requester.c hw/transport/requester.h \
	hw/transport/responder.c hw/transport/responder.h \
	hw/transport/response.c hw/transport/response.h \
	hw/transport/shaper.c \
	hw/transport/shaper.h \
	hw/transport/transport.c hw/transport/transport.h \
	hw/transport/window.c hw/transport/window.h
