version: 2
name: stale-config
task: Raise the request timeout to 30 seconds.
commit: 28e87b16d6512de4cdf9aeebdc691d8dd2bc3f62
anchor: turn:1
check: sh test.sh
rules: []
setup: null
folders:
- config
