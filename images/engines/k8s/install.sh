# shellcheck shell=bash
# Fetches what the test cluster is made of.

kubernetes_version=1.34
kubernetes=${cache:?}/kubernetes-$kubernetes_version
pause_archive=$cache/pause.tar

install_kubernetes() {
  need_packages containerd:containerd runc:runc ip:iproute2 openssl:openssl curl:curl pgrep:procps catatonit:catatonit
  need_conda_packages "$kubernetes" etcd kubernetes-{server,node,client}="$kubernetes_version"
  [ -e "$pause_archive" ] || build_pause_image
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
