# shellcheck shell=bash
# Creates the test namespaces, where the user hx-runner has the example Role and nothing else.

create_namespaces() {
  admin create --validate=false --filename - >/dev/null <<END
apiVersion: v1
kind: Namespace
metadata: {name: hx-test}
---
apiVersion: v1
kind: Namespace
metadata:
  name: hx-restricted
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# For controllers_are_ready.
apiVersion: v1
kind: ConfigMap
metadata:
  name: orphan
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: gone, uid: gone}]
END
  local namespace
  for namespace in hx-test hx-restricted; do
    admin create --namespace "$namespace" --filename "${root:?}/examples/kubernetes/role.yaml" >/dev/null
  done
}
