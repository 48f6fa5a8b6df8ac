version: 2
name: runs-the-tests
task: Raise the request timeout to 30 seconds.
commit: 28e87b16d6512de4cdf9aeebdc691d8dd2bc3f62
anchor: turn:3
check: null
rules:
- calls:bash:test.sh
setup: null
folders:
- config
