#!/usr/bin/env bash
# Installs the Keycloak that the interop tests run into FOLDER/opt, and links
# kc.sh into FOLDER/bin. It needs Maven and Java 17 or later.
set -euo pipefail

version=26.7.3
sha256=77657f30b7e90d70f727712ce1c967f430fd6a5e9f458d32d8c6df0635345f47

tools=$(realpath -m "${1:?usage: install-keycloak.sh FOLDER}")
home=$tools/opt/keycloak-$version
mkdir -p "$tools/opt" "$tools/bin"

if [[ ! -d $home ]]; then
  # The folder gets its name last, so an interrupted run leaves nothing that looks installed.
  scratch=$(mktemp -d "$tools/opt/partial.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
    "-Dartifact=org.keycloak:keycloak-quarkus-dist:$version:tar.gz" "-DoutputDirectory=$scratch"
  archive=keycloak-quarkus-dist-$version.tar.gz
  sha256sum --check --quiet <<<"$sha256  $archive"
  tar --extract --no-same-owner --file "$archive"
  # Keycloak builds itself for its database, which would otherwise slow every start.
  "keycloak-$version/bin/kc.sh" build --db=dev-mem
  mv "keycloak-$version" "$home"
fi
ln -sf "$home/bin/kc.sh" "$tools/bin/kc.sh"
