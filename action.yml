name: Viaduct
description: Gives the job an RDMA device made of software, with no kernel module.

inputs:
  preload:
    description: >-
      With true, every later step sees the device. With false, only commands that are started by `viaduct run` do.
    default: "true"

runs:
  using: composite
  steps:
    - name: Install Viaduct
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        PRELOAD: ${{ inputs.preload }}
      run: |
        if [[ $PRELOAD != true && $PRELOAD != false ]]; then
          echo "::error::preload must be true or false"
          exit 1
        fi
        prefix=$RUNNER_TEMP/viaduct
        scripts/install-packages build || scripts/install-packages minimal
        make install BUILD="$prefix-build" PREFIX="$prefix"
        echo "$prefix/bin" >>"$GITHUB_PATH"
        echo "PKG_CONFIG_PATH=$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}" >>"$GITHUB_ENV"
        if [[ $PRELOAD == true ]]; then
          "$prefix/bin/viaduct" env --plain >>"$GITHUB_ENV"
        fi
