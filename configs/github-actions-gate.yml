# Fails a pull request that makes a benchmark slower; see docs/gate.md. Copy it to .github/workflows/, set BENCHMARK,
# and set the repository variable RBPROF_BPF_REPOSITORY to the OWNER/NAME that publishes rbprof-bpf's releases.
name: Performance gate

on: pull_request

permissions:
  contents: read

env:
  BENCHMARK: bundle exec ruby bench/run.rb # a fixed amount of work, which both commits can run
  FAIL_ABOVE: 10%

defaults:
  run:
    shell: bash

jobs:
  gate:
    runs-on: ubuntu-24.04 # a virtual machine: a container job cannot load BPF programs
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          path: head
          fetch-depth: 2
          persist-credentials: false

      # The head is the pull request merged into its target, so its first parent differs by the pull request alone.
      - name: Check out the base
        run: git -C head worktree add --detach ../base HEAD^1

      - name: Install rbprof-bpf
        env:
          SOURCE: ${{ vars.RBPROF_BPF_REPOSITORY }}
          TAG: ${{ vars.RBPROF_BPF_REF }} # of a release; the latest if it is not set
        run: |
          : "${SOURCE:?set the repository variable RBPROF_BPF_REPOSITORY}"
          release=${TAG:+download/$TAG}
          file=rbprof-bpf-$(uname -m)
          cd "$(mktemp -d "$RUNNER_TEMP/rbprof-bpf.XXXXXX")"
          curl --fail --silent --show-error --location --retry 3 --remote-name-all \
            "$GITHUB_SERVER_URL/$SOURCE/releases/${release:-latest/download}/{$file,SHA256SUMS}"
          grep " $file$" SHA256SUMS | sha256sum --check
          install "$file" rbprof-bpf
          pwd >> "$GITHUB_PATH"

      # The version comes from the head's .ruby-version, and both sides run on it.
      - uses: ruby/setup-ruby@v1
        with:
          working-directory: head

      - name: Install the gems of both sides
        run: for side in base head; do (cd "$side" && bundle install); done

      # The benchmark runs as the runner's user, with this step's environment.
      - name: Compare
        run: |
          mkdir -p gate
          status=0
          sudo "$(command -v rbprof-bpf)" compare base head --fail-above "$FAIL_ABOVE" \
            -o gate/gate.md -o gate/gate.html -o gate/gate.xml -- bash -c "$BENCHMARK" || status=$?
          if [ -f gate/gate.md ]; then cat gate/gate.md >> "$GITHUB_STEP_SUMMARY"; fi
          exit "$status"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: performance-gate
          path: gate
