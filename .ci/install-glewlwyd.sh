#!/usr/bin/env bash
# Unpacks Debian's Glewlwyd into FOLDER/opt, and links the program into
# FOLDER/bin. Installing the package would enable a service that listens on every
# address with a well-known password. .ci/run installs the libraries that it needs.
set -euo pipefail

version=2.7.5 # with any Debian revision, since the archive keeps only the latest

tools=$(realpath -m "${1:?usage: install-glewlwyd.sh FOLDER}")
root=$tools/opt/glewlwyd-$version
mkdir -p "$tools/opt" "$tools/bin"

if [[ ! -d $root ]]; then
  # The folder gets its name last, so an interrupted run leaves nothing that looks installed.
  scratch=$(mktemp -d "$tools/opt/partial.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  ((EUID != 0)) || apt-get update -qq
  apt-get download -qq "glewlwyd=$version-*" # apt checks it against Debian's signed index
  dpkg-deb --extract glewlwyd_*.deb root
  mv root "$root"
fi
ln -sf "$root/usr/bin/glewlwyd" "$tools/bin/glewlwyd"
