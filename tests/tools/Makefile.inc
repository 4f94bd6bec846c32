tools_scripts = \
	tests/tools/daemon.sh \
	tests/tools/install.sh \
	tests/tools/like.sh \
	tests/tools/run.sh \
	tests/tools/scripts.sh \
	tests/tools/usage.sh
TESTS += $(tools_scripts) tests/tools/inspect
EXTRA_DIST += $(tools_scripts) tests/tools/common.sh

check_PROGRAMS += tests/tools/inspect tests/tools/sloppy
tests_tools_sloppy_LDADD = librig.a libnic.a $(MLX5_LIBS) $(VERBS_LIBS)
tests_tools_inspect_LDADD = $(VERBS_TEST_LIBS)
