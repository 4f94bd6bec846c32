#!/bin/bash
# Usage: tools/test.sh [CONFIGURE_OPTION]...
# Installs the packages that are missing, builds, and runs the tests.
set -eu -o pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/setup.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}"
build_tree "$@"
run_tests check
