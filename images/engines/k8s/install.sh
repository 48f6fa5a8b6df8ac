# shellcheck shell=bash
# Fetches what the test cluster is made of.

kubernetes_version=1.34
kubernetes=${cache:?}/kubernetes-$kubernetes_version
pause_archive=$cache/pause.tar

install_kubernetes() {
  need_packages containerd:containerd runc:runc ip:iproute2 openssl:openssl curl:curl pgrep:procps catatonit:catatonit
  (
    flock 9
    [ -e "$kubernetes/installed" ] || fetch_programs
    [ -e "$pause_archive" ] || build_pause_image
  ) 9>"$kubernetes.lock"
}

fetch_programs() {
  command -v micromamba >/dev/null ||
    die "micromamba is needed to install Kubernetes and etcd from conda-forge. Put it on PATH, then try again."
  say "Installing Kubernetes $kubernetes_version and etcd into $kubernetes"
  rm -rf "$kubernetes"
  micromamba create --quiet --yes --prefix "$kubernetes" --override-channels -c conda-forge \
    "kubernetes-server=$kubernetes_version" "kubernetes-node=$kubernetes_version" \
    "kubernetes-client=$kubernetes_version" etcd >&2
  touch "$kubernetes/installed"
}

# Every pod needs a sandbox image, and the cluster can reach no registry. catatonit is static and can just pause.
build_pause_image() {
  local program
  program=$(command -v catatonit)
  tar -C "${program%/*}" --dereference -c catatonit |
    podman import --quiet --change 'ENTRYPOINT ["/catatonit", "-P"]' - localhost/hx-pause >/dev/null
  podman save --quiet localhost/hx-pause >"$pause_archive.new"
  podman rmi localhost/hx-pause >/dev/null
  mv "$pause_archive.new" "$pause_archive"
}
