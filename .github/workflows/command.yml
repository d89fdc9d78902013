# One job of ci.yml: it runs one of the project's commands, which sets the machine up itself.
name: Command

on:
  workflow_call:
    inputs:
      name:
        description: Names the job and its logs, so it must be unique in a run
        type: string
        required: true
      command:
        description: A script and its arguments, separated by spaces
        type: string
        required: true
      runner:
        description: The label of a runner with GPUs. Without one, the job runs on GitHub's machines
        type: string
        default: ''

permissions:
  contents: read

jobs:
  run:
    name: ${{ inputs.name }}
    runs-on: ${{ inputs.runner || 'ubuntu-24.04' }}
    # Debian with git: without ROCm, set-up takes HIP's headers from the mirror in apt's sources. Empty means no container.
    container: ${{ inputs.runner == '' && 'buildpack-deps:bookworm-scm' || '' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: ${{ inputs.command }}
        # On the step and below the job's own limit, so that a hang is a failure whose logs are kept.
        timeout-minutes: 330
        # Naming the shell turns pipefail on, without which tee would hide a failure.
        shell: bash
        env:
          COMMAND: ${{ inputs.command }}
          # In the container the checkout belongs to another user, and git would refuse to list its files.
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: safe.directory
          GIT_CONFIG_VALUE_0: '*'
        run: |
          read -ra words <<<"$COMMAND"
          mkdir -p build
          "${words[@]}" 2>&1 | tee build/command.log

      - name: Keep the logs
        if: failure() || cancelled()
        uses: actions/upload-artifact@v7
        with:
          name: logs-${{ inputs.name }}-${{ github.run_attempt }}
          path: |
            build/command.log
            build/*/Testing/Temporary/
            build/*/CMakeFiles/CMake*.log
            build/*/CMakeFiles/CMakeConfigureLog.yaml
          retention-days: 14
