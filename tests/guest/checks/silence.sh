# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# So far every program was correct, and nothing was to complain. From here on, mistakes are meant.

nobody_complained() {
	drivers_are_quiet 1
	drivers_are_quiet 2
	equal "$(<"$session/errors")" ''
}
guest_check 'silence: no warning, refusal or finding so far' nobody_complained

strict_finds_a_mistake() {
	guest 1 "$build/tests/guest/client" sloppy
	wait_until grep -q 'mlx5_0: .*arm-reserved-bits.*strict' "$session/errors"
}
TEST_FILTER='' guest_check "silence: --strict finds a guest's mistake" strict_finds_a_mistake
