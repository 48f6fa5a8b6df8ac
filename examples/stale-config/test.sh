#!/bin/sh
timeout=$(sh "$(dirname "$0")/server.sh" | sed -n 's/^timeout: //p')
if [ "$timeout" != 30 ]; then
  echo "FAIL: the server's timeout is $timeout, not 30"
  exit 1
fi
echo ok
