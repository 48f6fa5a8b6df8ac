#!/bin/sh
cat "$(dirname "$0")/config/new.yaml"
