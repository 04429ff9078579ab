name: MinGW-w64
description: Makes CMake use MSYS2's gcc for UCRT, which is the C runtime that Python has.
runs:
  using: composite
  steps:
    - id: msys2
      uses: msys2/setup-msys2@v2
      with:
        msystem: UCRT64
        install: mingw-w64-ucrt-x86_64-gcc
    - shell: bash
      env:
        MSYS2: ${{ steps.msys2.outputs.msys2-location }}
      run: |
        echo "$MSYS2/ucrt64/bin" >>"$GITHUB_PATH"
        printf 'CC=gcc\nCMAKE_GENERATOR=Ninja\n' >>"$GITHUB_ENV"
