#!/bin/bash
# Usage: notices.sh SYSROOT PACKAGE...
# Prints the notices for a program that is linked with those Debian packages. An empty SYSROOT is the host.
set -euo pipefail
here=$(dirname "$0")
root=$1
shift

# A sysroot has no database of packages, and a slim image no changelogs.
source_of() {
    if [[ $root ]]; then
        zcat "$root/usr/share/doc/$1/changelog.Debian.gz" | sed -nE '1s/^(\S+) \((\S+)\).*/\1 \2/p'
    else
        dpkg-query --show --showformat='${source:Package} ${source:Version}\n' "$1" | sort -u
    fi
}

section() {
    printf '\n======== %s ========\n\n' "$1"
    cat "$2"
}

packages=$(for package; do section "$package, from $(source_of "$package")" "$root/usr/share/doc/$package/copyright" || exit; done)
cat "$here/../../LICENSE" "$here/notices.txt"
printf '%s\n' "$packages"
for licence in /usr/share/common-licenses/*; do
    if [[ ! -L $licence && $packages == *"$licence"* ]]; then section "$licence" "$licence"; fi
done
