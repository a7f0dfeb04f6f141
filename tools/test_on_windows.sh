#!/usr/bin/env bash
# Runs the tests on Python for Windows, under Wine:  tools/test_on_windows.sh [PYTEST ARGUMENTS]
# It needs Wine, micromamba and pip. The first run sets up 2 GB in the user's cache folder, which takes a few minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
# Not in the checkout: Wine links to the whole disk, which a build of the package would then search.
home=${XDG_CACHE_HOME:-$HOME/.cache}/rtbss-windows

if [ ! -e "$home/ready" ]; then
    rm -rf "$home"
    micromamba create -q -y -p "$home/python" --platform win-64 -c conda-forge python=3.15 ucrt
    python3 -m pip wheel -q --no-deps -w "$home" fast_bss_eval # which is published only as source
    python3 -m pip install -q --platform win_amd64 --python-version 3.15 --only-binary=:all: -f "$home" \
        --target "$home/python/Lib/site-packages" --upgrade ".[plot]" fast_bss_eval packaging pytest pytest-xdist colorama
    rm -r "$home/python/Lib/site-packages/rtbss" # the tests are of the checkout
    echo 'pcm.default { type null }' >"$home/alsa.conf"
    touch "$home/ready"
fi

export WINEPREFIX=$home/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml=d"
export WINEPATH="Z:$home/python;Z:$home/python/Library/bin" ALSA_CONFIG_PATH=$home/alsa.conf
export PYTHONPATH=Z:$PWD NUMBA_CACHE_DIR=Z:$home/kernels LC_ALL=C.UTF-8
unset CI
# Python under Wine takes only pipes as its standard streams.
true | wine "$home/python/python.exe" -m pytest -p no:cacheprovider -n 0 "$@" 2>&1 | cat
