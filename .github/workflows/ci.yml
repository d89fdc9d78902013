# docs/packaging.md says how to configure the runners.
name: CI

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:
  workflow_dispatch:
    inputs:
      level:
        description: Test level, as in docs/testing.md
        type: choice
        options: ['1', '2', '3']
        default: '2'

permissions:
  contents: read

# Only a pull request's newer commit replaces a run. Every other run is a group of its own.
concurrency:
  group: ${{ github.workflow }}-${{ github.event_name == 'pull_request' && github.ref || github.run_id }}
  cancel-in-progress: true

jobs:
  lint:
    uses: ./.github/workflows/command.yml
    with:
      name: lint
      command: tools/lint

  build:
    uses: ./.github/workflows/command.yml
    with:
      name: build
      command: tests/run ${{ inputs.level || '2' }} --group builds

  # The host back end, which is all that a fork's pull request or a repository without runners gets.
  cpu:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        group: [core, pytorch, jax, examples]
    uses: ./.github/workflows/command.yml
    with:
      name: ${{ matrix.group }}-cpu
      command: tests/run ${{ inputs.level || '2' }} --group ${{ matrix.group }}

  single-gpu:
    needs: build
    # A fork's code must not reach a self-hosted machine.
    if: >-
      vars.FUSEDOPS_SINGLE_GPU_RUNNER != '' &&
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)
    strategy:
      fail-fast: false
      matrix:
        group: [core, pytorch, jax, examples]
    uses: ./.github/workflows/command.yml
    with:
      name: ${{ matrix.group }}-single-gpu
      command: tests/run ${{ inputs.level || '2' }} --group ${{ matrix.group }} --gpus 1
      runner: ${{ vars.FUSEDOPS_SINGLE_GPU_RUNNER }}

  multi-gpu:
    needs: build
    if: >-
      vars.FUSEDOPS_MULTI_GPU_RUNNER != '' &&
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)
    strategy:
      fail-fast: false
      matrix:
        group: [core, pytorch, jax, examples]
    uses: ./.github/workflows/command.yml
    with:
      name: ${{ matrix.group }}-multi-gpu
      command: tests/run ${{ inputs.level || '2' }} --group ${{ matrix.group }} --gpus 2
      runner: ${{ vars.FUSEDOPS_MULTI_GPU_RUNNER }}

  # The one check to require. Without always() a failure would skip it, and GitHub counts a skipped check as passed.
  status:
    needs: [lint, build, cpu, single-gpu, multi-gpu]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - name: Fail if a job failed or was cancelled
        env:
          RESULTS: ${{ join(needs.*.result, ' ') }}
        run: |
          echo "$RESULTS"
          [[ $RESULTS != *failure* && $RESULTS != *cancelled* ]]
