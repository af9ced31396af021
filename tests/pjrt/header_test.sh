#!/usr/bin/env bash
# Usage: header_test.sh OUR_COPY THE_PLUGINS_COPY
exec cmp "$1" "$2"
