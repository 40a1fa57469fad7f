#!/bin/sh
# Usage: build.sh WORK OUTPUT NOTICES
# Makes a Debian package in the folder OUTPUT of what `make install` has put in WORK/debian/tmp. The program is
# static, so the package depends on nothing. It is compressed with xz, which the dpkg of Debian 11 reads.
set -eu
umask 022
here=$(dirname "$(realpath "$0")")
output=$(realpath "$2")
notices=$(realpath "$3")
cd "$1"
root=debian/tmp
docs=$root/usr/share/doc/rbprof-bpf
version=$($root/usr/bin/rbprof-bpf --version | cut -d ' ' -f 2)
maintainer="${DEBFULLNAME:-The rbprof-bpf authors} <${DEBEMAIL:-rbprof-bpf@packages.invalid}>"

sed "/^Source:/a Maintainer: $maintainer" "$here/control" >debian/control
cat >debian/changelog <<END
rbprof-bpf ($version) unstable; urgency=medium

  * Version $version, built from source.

 -- $maintainer  $(date -R -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END

gzip -9n $root/usr/share/man/man1/*
gzip -9n <debian/changelog >$docs/changelog.gz
cat "$notices" >$docs/copyright
install -D -m 755 -t $root/DEBIAN "$here/postinst" "$here/prerm" "$here/postrm"
(cd $root && find etc -type f -printf '/%p\n' >DEBIAN/conffiles && find usr -type f | sort | xargs md5sum >DEBIAN/md5sums)

dpkg-gencontrol
dpkg-deb --root-owner-group -Zxz -z1 --build $root "$output"
