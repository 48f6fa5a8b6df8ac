# shellcheck shell=bash
# Makes the cluster's keys and users, new for each run.

make_credentials() (
  umask 077
  mkdir "$HX_K8S_RUN/api-server"
  cd "$HX_K8S_RUN/api-server" || exit
  local key
  for key in ca server service-account; do
    openssl ecparam -name prime256v1 -genkey -noout -out "$key.key"
  done
  # Two certificates, because rustls refuses a CA's own as a server's.
  openssl req -x509 -days 7 -key ca.key -subj /CN=hx-test-ca -out ca.crt
  openssl req -x509 -days 7 -key server.key -subj /CN=hx-test -CA ca.crt -CAkey ca.key -out server.crt \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost
  add_user admin system:masters
  add_user hx-runner
)

# Takes a name and perhaps a group.
add_user() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$1,$1${2:+,$2}" >>tokens.csv
  cat >"../$1.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: hx-test
contexts:
  - name: hx-test
    context: {cluster: hx-test, user: $1, namespace: hx-test}
clusters:
  - name: hx-test
    cluster:
      server: https://127.0.0.1:6443
      certificate-authority-data: $(base64 -w 0 ca.crt)
users:
  - name: $1
    user: {token: "$token"}
END
}
