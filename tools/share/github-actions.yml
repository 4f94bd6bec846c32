# Runs a project's RDMA tests on both vendors' providers, on a runner that has no RDMA hardware.
# Save it in .github/workflows/, put the tarball from `make dist` in third_party/, and change
# `make` and `make check` to your project's commands.
name: rdma
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        nic: [connectx5, hip09]
    steps:
      - uses: actions/checkout@v4

      - name: Install rnicemu
        run: |
          mkdir "$RUNNER_TEMP/rnicemu"
          tar -xf third_party/rnicemu-*.tar.gz -C "$RUNNER_TEMP/rnicemu" --strip-components=1
          "$RUNNER_TEMP/rnicemu/tools/demo.sh"
          make -C "$RUNNER_TEMP/rnicemu/build" install prefix="$HOME/.local"
          echo "$HOME/.local/bin" >>"$GITHUB_PATH"

      - name: Build
        run: make

      - name: Test
        run: rnicemu run --nic ${{ matrix.nic }} --log rnicemu.log --pcap rdma.pcap make check

      - name: Test on a lossy link
        run: rnicemu run --nic ${{ matrix.nic }} --log rnicemu.log --fault drop=1% make check

      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: rdma-${{ matrix.nic }}
          path: |
            rnicemu.log
            rdma.pcap
