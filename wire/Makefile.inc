libnic_a_SOURCES += \
	wire/addr.c wire/addr.h \
	wire/backlog.h \
	wire/capture.c wire/capture.h \
	wire/delayed_ack.c \
	wire/envelope.c wire/envelope.h \
	wire/ethernet.c wire/ethernet.h \
	wire/frame.c wire/frame.h \
	wire/icrc.c wire/icrc.h \
	wire/impair.c \
	wire/link.c wire/link.h \
	wire/link_private.h \
	wire/packet.c wire/packet.h \
	wire/pause.c \
	wire/receive.c \
	wire/socket.c wire/socket.h \
	wire/transmit.c
