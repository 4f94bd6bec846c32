AC_PREREQ([2.69])
AC_INIT([rnicemu], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
: "${AR_FLAGS=cr}"
AC_SUBST([ARFLAGS], [cr])
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

PKG_CHECK_MODULES([DAEMON], [libevent_core libevent_pthreads libpcap libisal jansson])
PKG_CHECK_MODULES([VERBS], [libibverbs])
PKG_CHECK_MODULES([MLX5], [libmlx5])
PKG_CHECK_MODULES([RDMACM], [librdmacm])

# Only the tests need Check. make looks for it when it links one, so it may be installed later.
AC_SUBST([CHECK_LIBS], ['$(shell $(PKG_CONFIG) --libs check)'])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

# Without it, a prefetch for writing is compiled as one for reading.
AS_CASE([$host_cpu], [x86_64], [AC_SUBST([CPU_CFLAGS], [-mprfchw])])

# The preload goes into programs that have no sanitizer runtime, so it is built without one.
AC_ARG_ENABLE([sanitizers],
	[AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST])])
AS_IF([test -n "$enable_sanitizers" && test "$enable_sanitizers" != no],
	[AC_SUBST([SANITIZE], ["-fsanitize=$enable_sanitizers -fno-sanitize-recover=all"])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
